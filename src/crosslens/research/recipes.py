"""Each paper's pipeline and protocol, as the options of a benchmark."""

from typing import Any

from crosslens.errors import ModelError

_VGG_AND_WORD2VEC = "timm/vgg19.tv_in1k+GoogleNews-vectors-negative300.bin"
_AMC_VARIANTS = "amc amc-image amc-image-attention amc-keywords amc-keywords-attention late-fusion bilinear rcca"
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
        "settings": {"finetune": "all"},
    },
    "qdcmh": {
        "encoder": "torchvision/alexnet+bag-of-words",
        "methods": "qdcmh triplet dcmh",
        "relevance": "label",
        "gallery": "rest",
        "test_size": 2000,
        "train_size": 10_000,
        "sweep": ("bits", ["16", "32", "64"]),
        "settings": {"finetune": "all", "encoder_batch": 128, "drift": 0},
    },
    "amc": {
        "encoder": "timm/resnet200d.ra2_in1k+bag-of-words",
        "methods": _AMC_VARIANTS,
        "judged_only": True,
        "measure": "ndcg@25",
        "settings": {"size": 80, "margin": 1, "negatives": 1, "batch_size": 128},
    },
    "amc-captions": {
        "encoder": "timm/resnet200d.ra2_in1k+sentence-transformers/all-mpnet-base-v2",
        "methods": "amc late-fusion amc-image",
        "relevance": "pair",
        "measure": "hit@1",
        "settings": {"size": 1000, "margin": 0.2, "batch_size": 51, "pixels": "plain"},
    },
}


def with_recipe(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the `given` options, with missing ones and missing settings taken from the recipe `name`."""
    if name not in RECIPES:
        raise ModelError(f"There is no recipe {name!r}. Choose from {', '.join(RECIPES)}.")
    recipe = RECIPES[name] | {"methods": RECIPES[name]["methods"].split()}
    if "sweep" in recipe:
        swept_setting, _ = recipe["sweep"]
        if swept_setting in given["settings"]:
            del recipe["sweep"]
    chosen = {option: value for option, value in given.items() if value}
    settings = recipe.get("settings", {}) | given["settings"]
    return given | recipe | chosen | {"settings": settings}
