"""XMP sidecars with the owner's labels and keywords, named as digiKam and Lightroom look for them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from crosslens.description import distinct
from crosslens.files import write_new
from crosslens.locators import Download, File
from crosslens.media import RAW_SUFFIXES, suffix_in
from crosslens.media.xmp import keyword_sidecar
from crosslens.outputs.pictures import OutputReport, file_name, pictures_of
from crosslens.previews import Picture
from crosslens.store import Store


@dataclass
class Sidecar:
    """`name` is its path under an export's folder."""

    picture: Picture
    name: str
    keywords: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    @property
    def content(self) -> bytes:
        """Its XMP."""
        return keyword_sidecar(self.keywords, self.labels)

    def write(self, folder: Path | None, report: OutputReport) -> None:
        """Write it under a folder, or else beside its picture."""
        original = self.picture.locator
        if not folder and not isinstance(original, File):
            report.skip(original.path, "it is no file in a folder of yours; export to a folder instead")
            return
        path = folder / self.name if folder else Path(_sidecar_name(original.path))
        # Programs read just one of a picture's sidecars, so a second would hide the first or be hidden.
        places = [path] if folder else [path, *_sidecar_paths(Path(original.path))]
        try:
            existing = [one for one in places if one.is_file()]
            if path in existing and path.read_bytes() == self.content:
                report.count(is_new=False)
            elif differing := [one for one in existing if one.read_bytes() != self.content]:
                report.skip(original.path, f"it has the sidecar {differing[0].name} already, which is left as it is")
            elif write_new(path, lambda draft: draft.write_bytes(self.content)):
                report.count(is_new=True)
            else:
                report.skip(path, "something else has that name")
        except OSError as error:
            report.skip(path, error)


def of_collection(store: Store, report: OutputReport) -> list[Sidecar]:
    """Return the sidecars of the items that have labels or edited keywords, and of the others in their stacks.

    Each has all of its stack's keywords, since a sidecar's take the place of the file's own.
    """
    sources = {source.key: source.name for source in store.sources.all()}
    keys = np.union1d(store.fields.having("label"), np.array(store.edits.with_keywords(), np.int64))
    sidecars: dict[str, Sidecar] = {}
    for item in store.items.stream(keys):
        others = store.items.read(store.items.stack_of(item.key)).values()
        stack = sorted([item, *others], key=lambda one: one.key)
        keywords = [keyword for one in stack for keyword in one.keywords]
        labels = [label for one in stack for label in one.labels]
        for picture in pictures_of(store, [item.key], report):
            name = _sidecar_name(_relative(picture, sources[picture.source] if len(sources) > 1 else ""))
            sidecar = sidecars.setdefault(name, Sidecar(picture, name))
            if _sidecar_name(sidecar.picture.locator.path) == _sidecar_name(picture.locator.path):
                sidecar.keywords = distinct(sidecar.keywords + keywords)
                sidecar.labels = distinct(sidecar.labels + labels)
            else:
                report.skip(picture.locator.path, f"another file's sidecar is {name}")
    return list(sidecars.values())


def _relative(picture: Picture, source: str) -> str:
    """A table may name a picture by a path that leads anywhere."""
    folders = "" if isinstance(picture.locator, Download) else picture.name.rpartition("/")[0]
    parts = f"{source}/{folders}".replace("\\", "/").split("/")
    return "/".join([*(part for part in parts if part.strip(".") and not part.endswith(":")), file_name(picture)])


def _sidecar_name(path: str) -> str:
    """Lightroom reads `a.xmp`, for RAW files. Any other file gets digiKam's `a.jpg.xmp`, which is its alone."""
    return f"{os.path.splitext(path)[0] if suffix_in(path) in RAW_SUFFIXES else path}.xmp"


def _sidecar_paths(original: Path) -> list[Path]:
    return [original.with_name(start + end) for start in (original.name, original.stem) for end in (".xmp", ".XMP")]
