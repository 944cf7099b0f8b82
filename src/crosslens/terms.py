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
_MARKS = re.compile(
    "[\u0300-\u036f\u00ad\u200d"  # accents; soft hyphen and joiner
    "\u0591-\u05bd\u05bf-\u05c7\u05f3\u05f4"  # Hebrew points and geresh
    "\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06ed\u0640"  # Arabic vowels, hamza and tatweel
    "\u093c\u09bc\u0a3c\u0abc\u0b3c\u0cbc]"  # the nukta of Indic scripts
)
_LETTER_FORMS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ħ": "h", "ı": "i", "ə": "e", "æ": "ae", "œ": "oe"}
    | dict.fromkeys("ʻʼ‘’", "'")
    # Arabic, Persian and Urdu keyboards each have their own yeh, kaf, heh and alef.
    | dict.fromkeys("\u0649\u06cc\u06d2", "\u064a")
    | dict.fromkeys("\u0629\u06c1\u06be\u06d5", "\u0647")
    | {"\u06a9": "\u0643", "\u0671": "\u0627"}
    | {"\u0901": "\u0902"}  # Hindi's two nasal signs
    | dict(zip("ךםןףץ", "כמנפצ", strict=True))  # Hebrew's final forms
    | {chr(katakana): chr(katakana - 0x60) for katakana in range(0x30A1, 0x30F7)}  # as hiragana
    | {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for digit in range(10)}
)
_WORD = re.compile(rf"[{_UNSPACED}\u2600-\u27bf\U0001f000-\U0001faff]|(?:[^\W_{_UNSPACED}]|[{_INDIC}\u0300-\u036f])+")
_KEY_PART = re.compile(rf"{_WORD.pattern}|[<>+#$€£¥₹%]")
_NOT_PLURALS = frozenset(["glasses", "shorts", "tights", "news", "lens", "canvas", "christmas", "jeans", "goods"])
_PLURALS_OF_IE = frozenset(
    ["ties", "pies", "cookies", "movies", "hoodies", "beanies", "selfies", "booties", "brownies"]
)
_IRREGULAR_PLURALS = {
    "buses": "bus",
    "lenses": "lens",
    "menus": "menu",
    "tomatoes": "tomato",
    "potatoes": "potato",
    "men": "man",
    "women": "woman",
    "mens": "man",
    "womens": "woman",
    "children": "child",
    "scarves": "scarf",
    "knives": "knife",
    "shelves": "shelf",
    "leaves": "leaf",
    "mice": "mouse",
    "geese": "goose",
}
_APOSTROPHE = re.compile(r"'(?=s\b)")
PRICE = re.compile(r"(?:\d+|\d{1,3}(?:[.,]\d{3})+)[.,]\d\d")
_AROUND_A_PRICE = " $€£¥₹.,;:!?()"
_QUANTITY = re.compile(r"\d{1,4}[a-z]+|\d+x\d+[a-z]*")  # 1920s, 500ml, 30x40cm
_LETTERS_THEN_DIGITS = re.compile(r"[^\W\d]+|\d+")


def fold(text: str) -> str:
    """Remove differences of case, accent, letter form and character width."""
    if text.isascii():
        return text.lower()
    bare = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_LETTER_FORMS)
    return unicodedata.normalize("NFC", bare)


def terms(text: str, *, query: bool = False) -> list[str]:
    """Return a text's words. Unspaced scripts give overlapping pairs, and also single characters in an item."""
    found: list[str] = []
    if not text:
        return found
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
    if text.isascii() and text.isalnum():
        return text.lower()
    if PRICE.fullmatch(bare := text.strip(_AROUND_A_PRICE)):  # 129.99 is not the id 12999
        return bare
    return "".join(unspaced or word for unspaced, word in _TOKEN.findall(fold(text)))


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return where each word of a text starts and ends. In an unspaced script, each character is a word."""
    return [match.span() for match in _WORD.finditer(text)]


def spelling_key(text: str) -> str:
    """Spell a query or a label so that its variants are one: in case, accents, spaces, punctuation and plurals.

    Word order counts. Stems would join too much, such as "train" and "training".
    """
    folded = fold(text)
    words = [_singular(word) for word in _KEY_PART.findall(_APOSTROPHE.sub("", folded).replace("&", " and "))]
    if len(words) > 1 and words[0] == "the":
        del words[0]
    # 9.5 is not 95.
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words)) or " ".join(folded.split())


def _singular(word: str) -> str:
    """Undo an English plural. Any other word is left as it is, or Julie would be July."""
    if word in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[word]
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us")) or word in _NOT_PLURALS:
        return word
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    if word.endswith("ies") and word not in _PLURALS_OF_IE:
        return word[:-3] + "y"
    return word[:-1]


def codes(text: str) -> list[str]:
    """Return the parts of a text that look like product codes: at least five characters, two of them digits."""
    if len(text) < 5 and text.isascii():
        return []
    likely = (phrase(part) for part in text.split() if not part.isalpha())
    long_enough = (code for code in likely if len(code) >= 5 and sum(map(str.isdigit, code)) >= 2)
    return [code for code in long_enough if not (_QUANTITY.fullmatch(code) or PRICE.fullmatch(code))]


def is_part_of_a_code(text: str) -> bool:
    """Say whether a text may be part of a code: `AB-12` or `48213`, but not `2021`, `500ml` or `size 38`."""
    if text.isalpha() or not any(map(str.isdigit, text)) or re.search(r"[^\W\d]{3}\s|\s[^\W\d]{3}", text):
        return False
    code = phrase(text)
    return len(code) >= (5 if code.isdecimal() else 4) and not (_QUANTITY.fullmatch(code) or PRICE.fullmatch(code))
