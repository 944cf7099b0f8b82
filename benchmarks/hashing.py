"""Binary codes on the COCO subset: test queries against the rest."""

from benchmarks.learning import show


def main():
    methods = "zero-shot itq triplet qdcmh dcmh label-codes"
    show("COCO subset, Hamming mAP", "coco", methods, gallery="rest", sweep={"bits": (16, 32, 64)})
