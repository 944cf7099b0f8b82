"""The terms of an item, by the part of it that they come from, so that a search can keep to some parts."""

import posixpath
import re
from collections.abc import Iterator

from crosslens.description import holds_codes
from crosslens.media.metadata import PLACE_FIELDS
from crosslens.store.composing import Composed
from crosslens.terms import codes, phrase, terms

FIELD = "."
"""Comes before a field's name. The other parts are `captions`, `keywords`, `labels`, `id` and `files`."""
EXACT = "="
"""Comes before a whole keyword, id or code, which is not stemmed."""
MAX_FIELD_WORDS = 200  # characters; a longer value can be filtered on, but is not searched
_WORDED_CODE = re.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d_-]+")  # such as AB-1234, whose parts can be searched for


def terms_of(item: Composed) -> tuple[str, int]:
    """Return an item's terms, and its length for BM25.

    Each line has a part's name, a tab and terms. The first two are always those of the captions and the keywords.
    """
    description = item.description
    worded = {"captions": terms(" ".join(description.captions)), "keywords": terms(" ".join(description.keywords))}
    for name, values in description.fields.items():
        texts = [one for one in values if isinstance(one, str) and len(one) <= MAX_FIELD_WORDS and "://" not in one]
        if name in item.recorded:
            texts = [text for text in texts if _has_telling_words(name, text)]
        if texts and name not in ("split", "date"):
            worded[FIELD + name] = terms(" ".join(texts))
    length = sum(len(own) for part, own in worded.items() if part.removeprefix(FIELD) not in item.recorded)
    if description.labels:
        worded["labels"] = terms(" ".join(description.labels))
    worded["files"] = terms(" ".join(dict.fromkeys([posixpath.splitext(one.name)[0] for one in item.listings])))
    coded = [one.id for one in item.listings if _WORDED_CODE.fullmatch(one.id)]
    if coded:
        worded["id"] = terms(" ".join(dict.fromkeys(coded)))
    lines = [f"{part}\t{' '.join(own)}" for part, own in worded.items()]
    lines += [f"{part}\t{EXACT}{text}" for part, text in dict.fromkeys(_exact_phrases(item)) if text]
    return "\n".join(lines), length


def _has_telling_words(name: str, text: str) -> bool:
    """A photo from Mountain View shows no mountain, nor an iPhone's an apple. Such values are found only whole."""
    return name in ("person", "creator") or (name in PLACE_FIELDS and len(terms(text)) == 1)


def parts_in(lines: str) -> Iterator[tuple[str, list[str]]]:
    """Read what `terms_of` wrote."""
    for line in lines.split("\n") if lines else ():
        part, _, own = line.rpartition("\t")
        yield part, own.split()


def _exact_phrases(item: Composed) -> Iterator[tuple[str, str]]:
    description = item.description
    for name, values in description.fields.items():
        for text in dict.fromkeys([*map(str, values), *description.spellings.get(name, ())]):
            if name in item.recorded:
                yield FIELD + name, phrase(text) if name in ("camera", *PLACE_FIELDS) else ""
            elif holds_codes(name):
                yield FIELD + name, phrase(text)
            elif name != "date" and "://" not in text:
                yield from ((FIELD + name, code) for code in codes(text[:MAX_FIELD_WORDS]))
    for keyword in description.keywords:
        yield "keywords", phrase(keyword)
    for caption in description.captions:
        yield from (("captions", code) for code in codes(caption))
    for listing in item.listings:
        if listing.id:
            yield "id", phrase(listing.id)
        file_name = posixpath.basename(listing.name)
        file_stem, suffix = posixpath.splitext(file_name)
        if suffix:
            yield "files", phrase(file_name)
        yield from (("files", code) for code in codes(file_stem))
