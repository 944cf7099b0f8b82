"""Builds a page's hits from its keys."""

from collections.abc import Sequence

from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Hit, Integers, Item, Mask, Segment
from crosslens.search.encoded_query import EncodedQuery
from crosslens.search.explanations import Explanation
from crosslens.search.segments import Location, best_extras, locate


def build_hits(
    snapshot: Snapshot,
    encoded: EncodedQuery,
    keys: Integers,
    scores: Floats,
    matched: Mask,
    explanations: Sequence[Explanation] | None,
    group_sizes: Sequence[int],
) -> list[Hit]:
    """`keys` are those of items or captions, and index `matched`. The other sequences are in their order."""
    query, store = encoded.query, snapshot.store
    ranks_captions = query.target == "texts"
    item_keys = (snapshot.caption_items[keys] if ranks_captions else keys).tolist()
    texts = store.captions.read(keys.tolist()) if ranks_captions else {}
    items = store.items.read(item_keys, query.source)
    wanted = [one for one in encoded.evidence if one.part.weight > 0 and one.has_regions]
    extras = {} if ranks_captions else best_extras(snapshot, encoded, keys)
    locations = {} if ranks_captions else locate(wanted, keys, extras)
    pictures = store.items.pictures("items", item_keys)
    further = store.items.pictures("extra_segments", list(extras.values()))
    pictures |= {key: further[extra] for key, extra in extras.items() if extra in further}
    hits = []
    for rank, (key, item_key) in enumerate(zip(keys.tolist(), item_keys, strict=True)):
        # An item may have been deleted since the snapshot, and a caption may be another source's.
        if item_key not in items or (ranks_captions and texts.get(key) not in items[item_key].captions):
            continue
        item, location = items[item_key], locations.get(key)
        segment = _segment(item, *pictures[item_key], location) if item_key in pictures else None
        explanation = explanations[rank] if explanations else None
        if explanation and location and segment:
            explanation["heat_map"] = location.heat.astype(float).round(2).tolist()
        score, weak = round(float(scores[rank]), 6), not matched[key]
        hits.append(
            Hit(
                **vars(item),
                score=score,
                weak=weak,
                text=texts.get(key),
                explanation=explanation,
                segment=segment,
                group_size=group_sizes[rank],
            )
        )
    return hits


def _segment(item: Item, path: str, seconds: float | None, location: Location | None) -> Segment | None:
    if path not in item.paths or (seconds is None and not location):
        return None
    segment = Segment(picture=item.paths.index(path))
    if location:
        segment["box"] = location.box
    if seconds is not None:
        segment["seconds"] = seconds
    return segment
