"""`under 50`, `from €20 to €40` and `129.99`, in a collection that has prices."""

import re
from collections.abc import Iterator

from crosslens.search.understanding.context import Constraint, QueryContext
from crosslens.sources.values import CURRENCY, readings
from crosslens.terms import PRICE

_PRICE_FIELD = re.compile(r"(^|_)(price|preis|prix|precio|prezzo|prijs|pris)($|_)")
_NOT_THE_PRICE = re.compile(r"cost|compare|wholesale|purchase|unit|old")
_OPERATORS = {
    "<": r"under|below|less than|cheaper than|lower than|<",
    "<=": r"up to|at most|max(?:imum)?\.?|no more than|not more than|not over|not above|<=",
    ">": r"over|above|more than|dearer than|>",
    ">=": r"at least|min(?:imum)?\.?|no less than|not less than|not under|not below|>=",
}
_MONEY = rf"(?:{CURRENCY}|dollars?|bucks|pounds?|quid|rupees?|yen)"
_NUMBER = r"\d(?:[\d.,]*\d)?k?"
_AMOUNT = rf"(?:{CURRENCY} ?)?{_NUMBER}(?: ?{_MONEY})?"
_START = r"(?<![\w.,-])(?:(?:for|priced?|costing|costs?|at) )?"
_END = r"(?![\w%\"']|[.,/-]\w)"
_RANGE = re.compile(
    rf"{_START}(?P<lead>between |from )?(?P<low>{_AMOUNT})(?: and | to | ?[-–] ?)(?P<high>{_AMOUNT}){_END}", re.I
)
_BOUND = re.compile(rf"{_START}(?P<lead>{'|'.join(_OPERATORS.values())}) ?(?P<amount>{_AMOUNT}){_END}", re.I)
_OR_LESS = re.compile(rf"{_START}(?P<amount>{_AMOUNT}) (?:or|and) (?:(?P<less>less|under|below)|more|over|up)\b", re.I)
_ONE_PRICE = re.compile(rf"{_START}(?P<amount>{_AMOUNT}){_END}", re.I)
# A bare number is a price only if no noun or unit follows: "over 100 people", "under 50 ml".
_ENDS_A_PHRASE = re.compile(r"\s*(?:$|[,.;?!\0]|(?:for|in|with|without|not|and|but|from|by|no|size)\b)", re.I)
_AGES = re.compile(r"\b(?:kids?|child|children|babies|boys|girls|teens|ages?|aged|size|sizes)\s*$", re.I)
_YEAR = re.compile(r"(19|20)\d\d")


def find_prices(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the constraints on the price."""
    if not any(map(str.isdigit, text)) or not (name := _price_field(context)):
        return
    taken_until = 0
    matches = [match for pattern in (_RANGE, _BOUND, _OR_LESS, _ONE_PRICE) for match in pattern.finditer(text)]
    for match in sorted(matches, key=lambda match: (match.start(), -match.end())):
        if match.start() < taken_until:
            continue
        has_currency = any(
            re.search(_MONEY, match.groupdict().get(part) or "", re.I) for part in ("low", "high", "amount")
        )
        condition = _condition(match, name, context, has_currency=has_currency)
        is_a_count = not _ENDS_A_PHRASE.match(text, match.end()) and match.re is not _ONE_PRICE
        if condition and (has_currency or not (is_a_count or _AGES.search(text[: match.start()]))):
            taken_until = match.end()
            yield Constraint(match.start(), match.end(), [condition])


def _price_field(context: QueryContext) -> str | None:
    names = [name for name in context.fields if _PRICE_FIELD.search(name) and not _NOT_THE_PRICE.search(name)]
    names = [name for name in names if context.snapshot.store.fields.type_of(name) == "number"]
    # Only some products have a sale price, so a filter on it would lose the others.
    return min(names, key=lambda name: ("sale" in name, len(name)), default=None)


def _condition(match: re.Match[str], name: str, context: QueryContext, *, has_currency: bool) -> str | None:
    if match.re is _RANGE:
        low, high = _amount(match["low"]), _amount(match["high"])
        are_years = _YEAR.fullmatch(match["low"]) and _YEAR.fullmatch(match["high"])
        if low is None or high is None or not (has_currency or (match["lead"] and not are_years)):
            return None
        return f"{name}={min(low, high):.15g}..{max(low, high):.15g}"
    if (amount := _amount(match["amount"])) is None:
        return None
    if match.re is _BOUND:
        operator = next(sign for sign, words in _OPERATORS.items() if re.fullmatch(words, match["lead"], re.I))
        return f"{name}{operator}{amount:.15g}"
    if match.re is _OR_LESS:
        return f"{name}{'<=' if match['less'] else '>='}{amount:.15g}"
    # A price with no words around it is a constraint only if something costs that.
    condition = f"{name}={amount:.15g}"
    is_a_price = has_currency or PRICE.fullmatch(match["amount"])
    return condition if is_a_price and context.passing(condition).any() else None


def _amount(text: str) -> float | None:
    """Read 50, 1.5k, 19,99 or 1,000. Three digits after a separator are thousands, as no price has three decimals."""
    number = re.search(_NUMBER, text, re.I)
    assert number
    digits = number[0].lower()
    values = [float(value) for value in readings(digits.removesuffix("k")).values() if not isinstance(value, str)]
    return max(values) * (1000 if digits.endswith("k") else 1) if values else None
