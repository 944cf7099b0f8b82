"""Splits text into searchable terms, in the same way for items and for queries."""

import re
import unicodedata

# Scripts that do not put spaces between words (or, for Korean, between a word and its particles).
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"  # Japanese, Chinese, Korean
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # whose vowel signs are not letters to `\w`
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC}])+)")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_QUANTITY = re.compile(r"\d{1,4}[a-z]+|\d+x\d+[a-z]*")  # 1920s, 500ml, 30x40cm
_LETTERS_THEN_DIGITS = re.compile(r"[^\W\d]+|\d+")


def fold(text: str) -> str:
    """Remove differences of case, accent and character width."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_STROKED)
    return unicodedata.normalize("NFC", bare)


def terms(text: str, *, query: bool = False) -> list[str]:
    """Return a text's words. Unspaced scripts give overlapping pairs, and also single characters in an item."""
    found = []
    for unspaced, word in _TOKEN.findall(fold(text)):
        if word:
            found += [word] if word.isalpha() or not word.isalnum() else _LETTERS_THEN_DIGITS.findall(word)
        else:
            found += [unspaced[start : start + 2] for start in range(len(unspaced) - 1)]
            found += unspaced if not query or len(unspaced) == 1 else ""
    return found


STOP_WORDS = frozenset(
    terms("a an and are as at be by for from her his in into is it its of on or s that the their there this to with")
)


def content_words(text: str) -> list[str]:
    """Return a query's distinct terms without the little words, unless it has nothing else."""
    every = list(dict.fromkeys(terms(text, query=True)))
    return [term for term in every if term not in STOP_WORDS] or every


def phrase(text: str) -> str:
    """Spell a name or code for exact matching, so that `AB-1234`, `ab 1234` and `AB1234` are one."""
    return "".join(unspaced or word for unspaced, word in _TOKEN.findall(fold(text)))


def codes(text: str) -> list[str]:
    """Return the parts of a text that look like product codes: at least five characters, two of them digits."""
    likely = (phrase(part) for part in text.split() if not part.isalpha())
    return [
        code for code in likely if len(code) >= 5 and sum(map(str.isdigit, code)) >= 2 and not _QUANTITY.fullmatch(code)
    ]
