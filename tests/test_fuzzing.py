"""Damaged input gives a result or a `CrosslensError`, within a cap on time and memory."""

import io
import json
import os
import resource
import signal
from contextlib import contextmanager, suppress

import numpy as np
import openpyxl
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crosslens import CrosslensError
from crosslens.media.decode import decode
from crosslens.sources.features import read_features
from crosslens.sources.judgements import read_judgements
from crosslens.sources.listing import list_source
from crosslens.sources.queries import read_queries
from crosslens.sources.request import ListRequest
from crosslens.sources.sidecars import read_sidecar
from tests.fakes import picture
from tests.worlds import shard_of

SECONDS, BYTES = 20, 2 << 30
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
exif:DateTimeOriginal="2020-03-04T05:06:07"><dc:subject><rdf:Bag><rdf:li>otter</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""
ROW = {
    "file_name": "r.png",
    "title": "a red one",
    "tags": ["a", "b"],
    "price": 1.5,
    "date": "2020-03-04",
    "split": "val",
}
COCO = {
    "images": [{"id": 1, "file_name": "r.png"}],
    "annotations": [{"image_id": 1, "caption": "red"}, {"image_id": 1, "category_id": 2}],
    "categories": [{"id": 2, "name": "thing"}],
}
KARPATHY = {"images": [{"filepath": ".", "filename": "r.png", "split": "val", "sentences": [{"raw": "red"}]}]}
UBI = [
    {"query_id": "a", "user_query": "lime", "query_response_hit_ids": ["r.png", "g.png"]},
    {
        "action_name": "click",
        "query_id": "a",
        "event_attributes": {"object": {"object_id": "g.png"}, "position": {"ordinal": 2}},
    },
]
SPLINTERS = [
    b"",
    b"\0",
    b'"',
    b"\n",
    b"\r",
    b";",
    b"\t",
    b"\xff",
    b"-",
    b"9" * 5000,
    b"1e999",
    b"nan",
    b"[" * 5000,
    b"\\ud800",
]
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats()
    | st.sampled_from(["", "x", "r.png", "\ud800", "\0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "raw", "x"]), inner, max_size=2),
    max_leaves=3,
)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(file):
    book = openpyxl.Workbook()
    for row in (["image", "title", "price"], ["r.png", "red", 1.5]):
        book.active.append(row)
    book.save(file)


def source(path, collection):
    return [
        entry
        for entry in list_source(str(path), ListRequest(collection=collection.path, cache=collection.path / "cache"))
        if hasattr(entry, "locator")
    ]


def indexed(path, collection):
    return collection.index(path).source


def clicks(path, collection):
    return collection.import_clicks(path).rows


SAMPLES = {
    "t.csv": (
        indexed,
        b'Stock\n\nimage;title;price;date\nr.png;"red; ripe";1.234,50;31.01.2020\ng.png;green;2,5;01.02.2020\n',
    ),
    "t.jsonl": (indexed, ROW),
    "t.json": (indexed, [ROW]),
    "coco.json": (indexed, COCO),
    "karpathy.json": (indexed, KARPATHY),
    "t.xlsx": (source, written(workbook)),
    "t.parquet": (source, written(lambda file: pyarrow.parquet.write_table(pa.Table.from_pylist([ROW]), file))),
    "00000.tar": (source, shard_of({"a.png": b"x", "a.txt": b"red", "a.json": json.dumps(ROW).encode()})[:4096]),
    "log.tsv": (clicks, b"search_id\tquery\tid\tposition\tclicked\n1\tlime\tr.png\t1\t0\n1\tlime\tg.png\t2\t1\n"),
    "clickture.tsv": (clicks, b"g.png\tlime\t3\n"),
    "ubi.json": (clicks, UBI),
    "qrels": (lambda path, _: read_judgements(path), b"1 0 r.png 1\n2 0 g%20.png 0\n"),
    "queries": (lambda path, _: read_queries(path), b"1\tred\n2\tgreen\n"),
    "a.xmp": (lambda path, _: read_sidecar(str(path), "", "utf-8").keywords, XMP),
    "a.jpg": (
        lambda path, _: decode(path, at_least=16),
        written(lambda file: picture("red").save(file, "JPEG", xmp=XMP)),
    ),
    "f.npz": (
        lambda path, _: read_features(path),
        written(lambda file: np.savez(file, img=np.eye(3, 4), txt=np.eye(3, 5), lab=[0, 1, 1])),
    ),
    "filter": (
        lambda path, collection: collection.browse(where=path.read_text(errors="surrogateescape")),
        b"source!=2020-03..2021|1.5",
    ),
}


@contextmanager
def capped():
    def too_slow(*_):
        pytest.fail("the parser did not finish")

    handler, limits = signal.signal(signal.SIGALRM, too_slow), resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + BYTES, limits[1]))
    signal.alarm(SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, handler)
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def with_a_wrong_value(document, draw):
    if not document or not isinstance(document, dict | list) or draw(st.integers(0, 3)) == 0:
        return draw(json_values)
    place, copy = (
        draw(st.sampled_from(list(document) if isinstance(document, dict) else range(len(document)))),
        document.copy(),
    )
    copy[place] = with_a_wrong_value(document[place], draw)
    return copy


def damaged(sample, draw):
    if not isinstance(sample, bytes):
        if draw(st.booleans()):
            return json.dumps(with_a_wrong_value(sample, draw)).encode()
        sample = json.dumps(sample).encode()
    for _ in range(draw(st.integers(1, 3))):
        place, splinter = draw(st.integers(0, len(sample))), draw(st.sampled_from(SPLINTERS) | st.binary(max_size=4))
        sample = sample[:place] + splinter + sample[place + draw(st.sampled_from([0, 1, len(splinter), 8, 10**6])) :]
    return sample


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_input_is_read_or_refused(name, collection, photos):
    (read, sample), path = SAMPLES[name], photos / name
    collection.index(photos)
    path.write_bytes(sample if isinstance(sample, bytes) else json.dumps(sample).encode())
    assert read(path, collection)

    @settings(max_examples=int(os.environ.get("CROSSLENS_FUZZ", 100)), suppress_health_check=list(HealthCheck))
    @given(st.data())
    def fuzz(data):
        path.write_bytes(damaged(sample, data.draw))
        with capped(), suppress(CrosslensError):
            read(path, collection)

    fuzz()
    assert collection.search("red", k=1)[0].path.endswith("r.png")
