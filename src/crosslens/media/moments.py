"""A video's moments, as small upright sRGB pictures. The decoder runs in another process."""

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from PIL import Image

from crosslens.errors import ImageError
from crosslens.media import scenes
from crosslens.media.isolation import Heartbeat, isolated
from crosslens.media.metadata import Metadata
from crosslens.media.video_metadata import video_metadata

_HEADROOM = 1.5  # the decoder's own scaling stops this far above the wanted size, as for images


class Moment(NamedTuple):
    """A frame, and its time from the start."""

    seconds: float
    image: Image.Image


class _Summary(NamedTuple):
    width: int
    height: int
    metadata: Metadata


class Sampling:
    """Iterating gives a video's moments, and raises `OSError` or `ImageError`. `summary` is known after that."""

    summary: _Summary

    def __init__(self, path: str, *, at_least: int) -> None:
        self._path, self._at_least = path, at_least

    def __iter__(self) -> Generator[Moment]:
        for result in isolated(_sample, self._path, self._at_least):
            if isinstance(result, Moment):
                yield result
            else:
                self.summary = result


def moments_at(path: str, times: Sequence[float], *, at_least: int) -> Generator[Moment]:
    """Yield the frames at some ascending times. Raises `OSError` or `ImageError`."""
    return isolated(_fetch, path, times, at_least)


def picture_of(content: str | bytes, seconds: float | None, *, at_least: int, name: str) -> Image.Image:
    """Return a video's moment or, with no `seconds`, an image."""
    if seconds is None:
        from crosslens.media.decode import decode

        return decode(content, at_least=at_least, name=name).image
    assert isinstance(content, str)
    (moment,) = moments_at(content, [seconds], at_least=at_least)
    return moment.image


def _sample(heartbeat: Heartbeat, path: str, at_least: int) -> Iterator[Moment | _Summary]:
    from crosslens.media.video import opened

    with opened(path, heartbeat) as video:
        probes = (
            scenes.Probe.of(seconds, frame, video.shrunk(frame, 2 * scenes.SIDE))
            for seconds, frame in video.probes(scenes.PROBE_SECONDS)
        )
        size, count = None, 0
        for probe in scenes.chosen(probes, video.duration):
            size, count = size or video.size_of(probe.frame), count + 1
            yield Moment(probe.seconds, video.picture(probe.frame, round(at_least * _HEADROOM)))
        if not size:
            raise ImageError("it has no frame that can be read. It may be damaged, or only refer to other files")
        metadata = video_metadata(video.tags, video.duration or video.reached)
        metadata.problem = video.problem
        if count == scenes.MAX_MOMENTS and not video.duration:
            metadata.problem = f"it does not give its length, so only its first {count:,} moments are indexed"
        yield _Summary(*size, metadata)


def _fetch(heartbeat: Heartbeat, path: str, times: Sequence[float], at_least: int) -> Iterator[Moment]:
    from crosslens.media.video import opened

    with opened(path, heartbeat) as video:
        for seconds, frame in zip(times, video.frames_at(times), strict=True):
            yield Moment(seconds, video.picture(frame, round(at_least * _HEADROOM)))
