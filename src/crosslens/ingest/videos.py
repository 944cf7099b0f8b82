"""Encodes videos' moments while they are decoded, so that only a few frames are in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from crosslens.encoders.base import Encoder
from crosslens.encoders.framing import Framing
from crosslens.ingest.encoding import Decoded, ImageWork, Wanted
from crosslens.ingest.reading import FileReader, Reading
from crosslens.ingest.streaming import ahead
from crosslens.media.metadata import Metadata
from crosslens.records import Asset, Skipped
from crosslens.store.staging import Change
from crosslens.store.vectors import EncodedImage

if TYPE_CHECKING:
    from crosslens.media.moments import Moment

_LARGEST_BATCH = 8


def encode_moments(encoder: Encoder, moments: Iterable[Moment], wanted: Wanted) -> Iterator[tuple[float, EncodedImage]]:
    """Yield each moment's time with its encoding."""
    work = partial(ImageWork(_framed, wanted), encoder)
    for batch in ahead(work, moments, min(encoder.batch_size, _LARGEST_BATCH)):
        # Without the hash of its pixels, a moment is never taken for the same picture as a photo.
        yield from ((seconds, encoded._replace(input_hash=None)) for seconds, encoded in batch if encoded)


def _framed(framing: Framing, moment: Moment) -> tuple[float, Decoded]:
    return moment.seconds, Decoded.of(framing(moment.image))


@dataclass(frozen=True)
class VideoReader:
    """Does for videos what `files` and the encoder do for images, in any thread or machine."""

    files: FileReader
    wanted: Wanted

    def __call__(self, encoder: Encoder, changes: list[Change]) -> list[Reading]:
        """Read and encode some videos."""
        readings = [self.files.read(change, partial(self._sample, encoder))[0] for change in changes]
        for reading in readings:
            if reading.asset and (problem := Metadata.loads(reading.asset.embedded).problem):
                reading.is_partial = True
                reading.problems.append(Skipped(reading.change.listing.path, problem))
        return readings

    def _sample(self, encoder: Encoder, reading: Reading, path: str | bytes, digest: bytes) -> None:
        from crosslens.media.moments import Sampling

        assert isinstance(path, str)
        sampling = Sampling(path, at_least=encoder.framing.resize)
        reading.moments, reading.used_encoder = list(encode_moments(encoder, sampling, self.wanted)), True
        width, height, metadata = sampling.summary
        reading.asset = Asset(digest, digest, width, height, metadata.dumps())
