"""Each paper's pipeline and protocol, as the options of a benchmark."""

from typing import Any

from crosslens.errors import ModelError

_VGG_AND_WORD2VEC = "timm/vgg19.tv_in1k+GoogleNews-vectors-negative300.bin"
_AMC_VARIANTS = (
    "amc amc-image amc-image-attention amc-keywords amc-keywords-attention late-fusion bilinear rcca "
    "dssm-image dssm-keywords"
)
RECIPES: dict[str, dict[str, Any]] = {
    "dscmr": {
        "encoder": _VGG_AND_WORD2VEC,
        "methods": "dscmr dscmr1 dscmr2 dscmr3 dscmr4 cca dcca",
        "relevance": "label",
        "gallery": "split",
    },
    "relation": {
        "encoder": _VGG_AND_WORD2VEC,
        "methods": "relation",
        "relevance": "label",
        "gallery": "split",
        "defaults": {"finetune": "all"},
    },
    "qdcmh": {
        "encoder": "torchvision/alexnet+bag-of-words",
        "methods": "qdcmh triplet dcmh prdh seph scm-hashing",
        "relevance": "label",
        "gallery": "rest",
        "test_size": 2000,
        "train_size": 10_000,
        "sweep": {"bits": ["16", "32", "64"]},
        "defaults": {"finetune": "all", "encoder_batch": 128, "drift": 0},
    },
    "amc": {
        "encoder": "timm/resnet200d.ra2_in1k+bag-of-words",
        "methods": _AMC_VARIANTS,
        "judged_only": True,
        "measure": "ndcg@25",
        "defaults": {"size": 80, "margin": 1, "negatives": 1, "many_keywords": True, "batch_size": 128},
    },
    "amc-captions": {
        "encoder": "timm/resnet200d.ra2_in1k+sentence-transformers/all-mpnet-base-v2",
        "methods": "amc late-fusion amc-image",
        "relevance": "pair",
        "measure": "hit@1",
        "defaults": {"size": 1000, "margin": 0.2, "batch_size": 51, "many_keywords": True, "pixels": "plain"},
    },
}


def with_recipe(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the `given` options, with the missing ones taken from the recipe `name`."""
    if name not in RECIPES:
        raise ModelError(f"There is no recipe {name!r}. Choose from {', '.join(RECIPES)}.")
    recipe = RECIPES[name] | {"methods": RECIPES[name]["methods"].split()}
    chosen = {option: value for option, value in given.items() if value}
    sweeps = {name: values for name, values in recipe.get("sweep", {}).items() if name not in given["settings"]}
    return given | recipe | chosen | {"sweep": sweeps | given["sweep"]}
