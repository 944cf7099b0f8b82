"""Tidies what any format says into `Metadata`, leaving out what software wrote in the owner's place."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from crosslens.description import Value, distinct
from crosslens.media.metadata import Metadata

_NO_CAPTION = re.compile(
    r".*digital (still )?camera|sony dsc|default|untitled|<.*>|dcim[\\/].*|exif_jpeg\w*|samsung( camera pictures| csc)?"
    r"|(created|processed|made|edited) with (gimp|vsco|the gimp|snapseed|picsart|photoshop).*|lead technologies.*"
    r"|maker:.*,date:.*|binary comment|my beautiful picture|(img|dscn?f?|mvi|vid)[-_]?\d{4,}(\.\w+)?"
    r"|cof|oznor\w*|dav|mde|sdr|ptr|btr|fbt|rhdr|qrf|nfd|_?cuva",  # Huawei's camera modes
    re.IGNORECASE,
)
_NO_NAME = re.compile(r"unknown|unconfirmed|ignored|picasa|camera owner.*|ffffffffffffffff|\W*", re.IGNORECASE)
_SOFTWARE_TAG = re.compile(r"darktable[|/]|_digikam_internal_tags_|(color|pick) label \w+$", re.IGNORECASE)


def is_softwares_tag(keyword: str) -> bool:
    """Say whether a program keeps a keyword for itself, as with `darktable|format|arw`."""
    return bool(_SOFTWARE_TAG.match(keyword))


def tidied(
    *,
    titles: Iterable[str] = (),
    captions: Iterable[str] = (),
    keywords: Iterable[str] = (),
    people: Iterable[str] = (),
    creators: Iterable[str] = (),
    date: str | None = None,
    position: Sequence[object] = (),
    places: Mapping[str, Sequence[str]] | None = None,
    camera: Sequence[str] = (),
    ratings: Iterable[object] = (),
    is_favorite: bool = False,
) -> Metadata:
    """`position` is a latitude and a longitude, and `camera` a make and a model. Of `ratings` the first counts."""
    fields: dict[str, Sequence[Value]] = {
        "date": [date] if date else [],
        "person": _texts(people, _NO_NAME),
        "creator": _texts(creators, _NO_NAME),
        "camera": _camera(*map(_tidy, camera)) if camera else [],
        "rating": _ratings(ratings)[:1],
        "favorite": ["yes"] if is_favorite else [],
        **_position(position),
        **{name: _texts(texts, _NO_NAME)[:1] for name, texts in (places or {}).items()},
    }
    return Metadata(
        titles=_texts(titles, _NO_CAPTION),
        captions=_texts(captions, _NO_CAPTION),
        keywords=[keyword for keyword in distinct(list(map(_tidy, keywords))) if not is_softwares_tag(keyword)],
        fields={name: list(values) for name, values in fields.items() if values},
    )


def _tidy(text: str) -> str:
    return " ".join(text.partition("\0")[0].encode(errors="replace").decode().split())


def _texts(texts: Iterable[str], boilerplate: re.Pattern[str]) -> list[str]:
    return distinct([text for text in map(_tidy, texts) if not boilerplate.fullmatch(text)])


def _camera(make: str, model: str) -> list[str]:
    """Makers differ in whether the model repeats their name, and in what follows it: NIKON CORPORATION."""
    brand = make.partition(" ")[0]
    if not model:
        return []
    return [model if brand.lower() in model.lower() else f"{brand} {model}"]


def _ratings(given: Iterable[object]) -> list[int]:
    """-1 means rejected, and 0 not rated."""
    found = []
    for rating in given:
        with suppress(ValueError, OverflowError):
            found.append(round(float(str(rating))))
    return [rating for rating in found if -1 <= rating <= 5]


def _position(given: Sequence[object]) -> dict[str, list[float]]:
    """A device that has no fix writes 0, 0."""
    with suppress(ValueError):
        latitude, longitude = (round(float(str(degrees)), 6) for degrees in given)
        if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):
            return {"latitude": [latitude], "longitude": [longitude]}
    return {}


def degrees(parts: Iterable[float], hemisphere: str) -> float:
    """Turn degrees, minutes and seconds into signed degrees."""
    size = sum(float(part) / 60**place for place, part in enumerate(parts))
    return -size if hemisphere.upper().startswith(("S", "W")) else size
