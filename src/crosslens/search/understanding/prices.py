"""`under 50`, `from €20 to €40` and `129.99`, in a collection that has prices."""

import re
from collections.abc import Iterator

from crosslens.search.understanding.context import Constraint, QueryContext
from crosslens.search.understanding.cues import with_negation
from crosslens.sources.values import CURRENCY, readings
from crosslens.terms import PRICE

_PRICE_FIELD = re.compile(r"(^|_)(price|preis|prix|precio|prezzo|prijs|pris)($|_)")
_NOT_THE_PRICE = re.compile(r"cost|compare|wholesale|purchase|unit|old")
_OPERATORS = {
    "<": r"under|below|less than|cheaper than|lower than|<",
    "<=": r"up to|at most|maximum|max\.?|<=",
    ">": r"over|above|more than|dearer than|>",
    ">=": r"at least|minimum|min\.?|from|>=",
}
_NEEDS_CURRENCY = re.compile(r"max\.?|min\.?|from", re.I)  # "Air Max 90", "from 2019"
_MONEY = rf"(?:{CURRENCY}|dollars?|bucks|pounds?|quid|rupees?|yen)"
_NUMBER = r"\d(?:[\d.,]*\d)?k?"
_AMOUNT = rf"(?:{CURRENCY} ?)?{_NUMBER}(?: ?{_MONEY})?"
_START = r"(?<![\w.,-])(?:(?:for|priced?|costing|costs?|at) )?"
_END = r"(?![\w%\"']|[.,/-]\w)"
_RANGE = re.compile(
    rf"{_START}(?P<lead>between |from )?(?P<amount>{_AMOUNT})(?: and | to | ?[-–] ?)(?P<high>{_AMOUNT}){_END}", re.I
)
_BOUND = re.compile(rf"{_START}(?P<lead>{'|'.join(_OPERATORS.values())}) ?(?P<amount>{_AMOUNT}){_END}", re.I)
_OR_LESS = re.compile(rf"{_START}(?P<amount>{_AMOUNT}) (?:or|and) (?:(?P<less>less|under|below)|more|over|up)\b", re.I)
_ONE_PRICE = re.compile(rf"{_START}(?P<amount>{_AMOUNT}){_END}", re.I)
_ENDS_A_PHRASE = re.compile(r"\s*(?:$|[,.;?!\0]|(?:for|in|with|without|not|and|but|from|by|no|size)\b)", re.I)
_CHILDREN = re.compile(r"\b(?:kids?|child|children|baby|babies|boys?|girls?|teens?|toddlers?)\b", re.I)
_AGE_OR_SIZE = re.compile(r"\b(?:ages?|aged|sizes?)\s*$|\bfor (?:wo)?men over\b", re.I)
_ADULT = 18
_YEAR = re.compile(r"(19|20)\d\d")


def find_prices(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the constraints on the price."""
    if not any(map(str.isdigit, text)) or not (name := _price_field(context)):
        return
    taken_until = 0
    matches = [match for pattern in (_RANGE, _BOUND, _OR_LESS, _ONE_PRICE) for match in pattern.finditer(text)]
    for match in sorted(matches, key=lambda match: (match.start(), -match.end())):
        typed = [part for part in (match["amount"], match.groupdict().get("high")) if part]
        amounts = sorted(amount for amount in map(_amount, typed) if amount is not None)
        if match.start() < taken_until or len(amounts) < len(typed):
            continue
        has_currency = any(re.search(_MONEY, part, re.I) for part in typed)
        if not (has_currency or _is_a_price(match, amounts[-1])):
            continue
        value = "..".join(f"{amount:.15g}" for amount in amounts)
        # A price with no words around it is a constraint only if something costs that.
        if match.re is not _ONE_PRICE or context.passing(f"{name}={value}").any():
            start, operator = with_negation(text, match.start(), _operator(match))
            taken_until = match.end()
            yield Constraint(start, match.end(), [f"{name}{operator}{value}"])


def _price_field(context: QueryContext) -> str | None:
    names = [name for name in context.field_names if _PRICE_FIELD.search(name) and not _NOT_THE_PRICE.search(name)]
    fields = context.snapshot.store.fields
    names = [name for name in names if fields.type_of(name) == "number" and context.has_field(name)]
    # Only some products have a sale price, so a filter on it would lose the others.
    return min(names, key=lambda name: ("sale" in name, len(name)), default=None)


def _is_a_price(match: re.Match[str], amount: float) -> bool:
    """Tell a number that has no currency from a year, an age, a size, a count and a part of a name."""
    text = match.string
    if match.re is _ONE_PRICE:
        return bool(PRICE.fullmatch(match["amount"]))
    if match.re is _RANGE and (not match["lead"] or all(map(_YEAR.fullmatch, match.group("amount", "high")))):
        return False
    if match.re is _BOUND and _NEEDS_CURRENCY.fullmatch(match["lead"]):
        return False
    is_an_age = amount <= _ADULT and _CHILDREN.search(text[: match.start()])
    if is_an_age or _AGE_OR_SIZE.search(text[: match.start()]) or _AGE_OR_SIZE.search(text[: match.end()]):
        return False
    # No noun or unit may follow, as in "over 100 people" and "under 50 ml".
    return bool(_ENDS_A_PHRASE.match(text, match.end()))


def _operator(match: re.Match[str]) -> str:
    if match.re is _BOUND:
        return next(sign for sign, words in _OPERATORS.items() if re.fullmatch(words, match["lead"], re.I))
    if match.re is _OR_LESS:
        return "<=" if match["less"] else ">="
    return "="


def _amount(text: str) -> float | None:
    """Read 50, 1.5k, 19,99 or 1,000. Three digits after a separator are thousands, as no price has three decimals."""
    number = re.search(_NUMBER, text, re.I)
    assert number
    digits = number[0].lower()
    values = [float(value) for value in readings(digits.removesuffix("k")).values() if not isinstance(value, str)]
    return max(values) * (1000 if digits.endswith("k") else 1) if values else None
