"""Format 1 described a scorer by flags. Later formats name its graphs' inputs and outputs."""

from typing import Any

_KEYWORD_INPUTS = {"own": "own_keywords", "suggested": "suggested_keywords", None: "no_keywords"}


def config_from_format_1(wiring: dict[str, Any]) -> dict[str, Any]:
    """Return the config that runs the same graphs in the same way as the stored JSON `wiring`."""
    query_inputs = ["text"]
    item_inputs = ["image"]
    pair_outputs = []
    if wiring.get("by_word"):
        query_inputs += ["word_numbers"]
        item_inputs += ["mean_caption", "term_buckets", "word_matches"]
        pair_outputs += ["word_probabilities"]
    elif wiring.get("attends"):
        item_inputs += ["grid" if wiring.get("regions") else "repeated_image"]
        item_inputs += [_KEYWORD_INPUTS[wiring.get("keywords")]]
        pair_outputs += ["modality_weights", "keyword_weights"]
        if wiring.get("regions"):
            pair_outputs += ["region_weights"]
    return {
        "weights": dict(wiring["weights"]),
        "bits": wiring.get("bits"),
        "query_inputs": query_inputs,
        "item_inputs": item_inputs,
        "pair_outputs": pair_outputs,
        "adds_to_first_stage": wiring.get("adds_to_first_stage", False),
    }
