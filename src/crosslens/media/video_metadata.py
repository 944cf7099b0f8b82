"""What a video's container says: its date, place, camera and words."""

import re
from collections.abc import Mapping
from dataclasses import replace

from crosslens.media.dates import first_date
from crosslens.media.metadata import VERSION, Metadata
from crosslens.media.properties import tidied

_VENDORS = ("com.apple.quicktime.", "com.android.", "")
_ISO_6709 = re.compile(r"([-+]\d{1,2}(?:\.\d+)?)([-+]\d{1,3}(?:\.\d+)?)(?!\d)")
_UNSET_CLOCKS = ("1904-01-01", "1970-01-01")


def video_metadata(tags: Mapping[str, str], duration: float) -> Metadata:
    """`tags` have FFmpeg's names, in lower case."""

    def texts(*names: str) -> list[str]:
        return [tags[vendor + name] for name in names for vendor in _VENDORS if vendor + name in tags]

    position = _ISO_6709.match("".join(texts("location.iso6709", "location")[:1]))
    metadata = tidied(
        titles=texts("title"),
        captions=texts("description"),
        keywords=[keyword for text in texts("keywords") for keyword in re.split("[,;]", text)],
        creators=texts("author", "artist"),
        date=_date(texts("creationdate", "date", "date_recorded"), texts("creation_time")),
        position=position.groups() if position else (),
        camera=["".join(names[:1]) for names in (texts("make", "manufacturer"), texts("model"))],
    )
    metadata.fields |= {"media": ["video"], "duration": [round(duration, 1)]}
    return replace(metadata, version=VERSION)


def _date(local: list[str], created: list[str]) -> str | None:
    """The time of creation is in UTC where it ends in Z, and in local time in AVI."""
    if date := first_date(local):
        return date
    for text in created:
        if (date := first_date([text])) and not date.startswith(_UNSET_CLOCKS):
            return f"{date}Z" if text.endswith("Z") and "T" in date else date
    return None
