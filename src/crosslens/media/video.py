"""A video's frames as a player shows them, through PyAV. `moments.py` runs this in a process of its own."""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from crosslens.cores import cores
from crosslens.errors import ImageError
from crosslens.media.hdr import CodePoints, tone_mapped
from crosslens.media.isolation import Heartbeat

MAX_HOURS = 12
MAX_FRAME_PIXELS = 40_000_000
type Packet = av.Packet[Any]

# Naming the formats keeps a disguised playlist from opening other files or the network.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,asf,flv,ogg,mpegts,mpeg,dv,mxf", "protocol_whitelist": "file"}
_SHORT_GOP = 2.1  # seconds; cameras write a keyframe every one or two
_LOOKAHEAD = 600  # packets, in case their times never advance
_PROGRESSIVE = (0, 1)  # field orders
_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}


@contextmanager
def opened(path: str, heartbeat: Heartbeat) -> Iterator[Video]:
    """Open a video. Raises `OSError` if the file cannot be read, and `ImageError` if it is no valid video."""
    with open(path, "rb") as file:
        if not file.read(1):
            raise ImageError("the file is empty")
    try:
        with av.open(Path(path), options=_OPTIONS) as container:
            yield Video(container, heartbeat)
    except av.FFmpegError as error:
        raise ImageError(f"damaged, or not a video in a supported format: {error.strerror}") from None


class Video:
    """The main video stream of a file. Times are in seconds from the start, as a player counts them."""

    def __init__(self, container: InputContainer, heartbeat: Heartbeat) -> None:
        self._container, self._heartbeat = container, heartbeat
        films = [one for one in container.streams.video if av.stream.Disposition.attached_pic not in one.disposition]
        if not films:
            raise ImageError("it has no video stream")
        best = container.streams.best("video")
        self._stream = next((one for one in films if one == best), films[0])
        if not (decoder := self._stream.codec_context):
            raise ImageError("its codec is not supported")
        self.duration = (container.duration or 0) / av.time_base
        """0 if the file does not say."""
        if self.duration > MAX_HOURS * 3600:
            raise ImageError(f"longer than the limit of {MAX_HOURS} hours")
        if decoder.width * decoder.height > MAX_FRAME_PIXELS:
            raise ImageError(f"its frames are larger than the limit of {MAX_FRAME_PIXELS // 1_000_000} megapixels")
        decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        decoder.thread_type, decoder.thread_count = "AUTO", min(cores(), 4)
        self._decoder, self._reformatter = decoder, VideoReformatter()
        self._start, self.reached = (container.start_time or 0) / av.time_base, 0.0
        self._damaged_at: float | None = None
        self.tags = {name.lower(): text for name, text in (self._stream.metadata | container.metadata).items()}

    @property
    def problem(self) -> str:
        """What was wrong with the file, once `probes` has ended."""
        if self.reached < min(0.9 * self.duration, self.duration - 1):
            return f"cut off after {self.reached:,.0f} of {self.duration:,.0f} seconds; the start is indexed"
        if self._damaged_at is not None:
            return f"damaged at {self._damaged_at:,.0f} seconds; what can be read is indexed"
        return ""

    def probes(self, spacing: float) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield frames that are at least `spacing` apart, decoding as few others as will show every scene."""
        # Neither the frames that no other needs, nor deblocking, make a difference at the encoder's size.
        self._decoder.skip_frame = "NONREF"
        self._decoder.options |= {"skip_loop_filter": "all"}
        due = -math.inf
        for number, (_, gop) in enumerate(itertools.groupby(self._numbered_packets(), key=lambda pair: pair[0])):
            packets, length = self._worth_decoding((packet for _, packet in gop), is_first=not number)
            first = next(packets)
            if length >= 0.95 * spacing:
                due = -math.inf  # its keyframe may be all that is decoded of a scene
            elif self._time_of(first) < due:
                continue
            for seconds, frame in self._timed(itertools.chain([first], packets)):
                if seconds >= due:
                    due = seconds + 0.95 * spacing
                    yield seconds, frame

    def _numbered_packets(self) -> Iterator[tuple[int, Packet]]:
        """Yield the stream's packets, each with the number of its group of pictures (GOP)."""
        gop = 0
        try:
            for packet in self._container.demux():
                self._heartbeat()
                if not packet.size:
                    continue
                length = (packet.duration or 0) * packet.time_base
                self.reached = max(self.reached, self._time_of(packet) + float(length))
                if packet.stream_index == self._stream.index:
                    gop += packet.is_keyframe
                    yield gop, packet
        except av.FFmpegError:
            self._note_damage()

    def _worth_decoding(self, gop: Iterator[Packet], *, is_first: bool) -> tuple[Iterator[Packet], float]:
        """A short GOP with no cut in it is stood for by its keyframe. Any other is decoded whole.

        Also return a short one's length in seconds.
        """
        first = next(gop)
        start, ahead = self._time_of(first), []
        # The leading frames of an open GOP need the one before.
        following = (packet for packet in gop if self._time_of(packet) >= start)
        for packet in following:
            ahead.append(packet)
            if self._time_of(packet) - start > _SHORT_GOP or len(ahead) > _LOOKAHEAD:
                return itertools.chain([first], ahead, following), math.inf
        length = max(map(self._time_of, ahead), default=start) - start
        if not (is_first or _has_a_cut(first, ahead)):
            del ahead[0 if self._decoder.field_order in _PROGRESSIVE else 1 :]  # the second field has its own packet
        return iter([first, *ahead]), length

    def frames_at(self, times: Iterable[float]) -> Iterator[av.VideoFrame]:
        """Yield the frame at each of some ascending times."""
        frames: Iterator[tuple[float, av.VideoFrame]] = iter(())
        now = -math.inf
        for wanted in times:
            if wanted - now > _SHORT_GOP:
                frames = self._frames_from(wanted)
            found = next((pair for pair in frames if pair[0] >= wanted - 0.002), None)
            if not found:
                raise ImageError(f"it has no frame at {wanted} seconds")
            now = found[0]
            yield found[1]

    def _frames_from(self, seconds: float) -> Iterator[tuple[float, av.VideoFrame]]:
        """In a format with no index a seek can land too late, so go further back until it does not."""
        first: list[tuple[float, av.VideoFrame]] = []
        for target in (seconds + 0.002, seconds - 3, seconds - 30, -1):
            self._container.seek(round((max(target, -1) + self._start) * av.time_base))
            self._decoder.flush_buffers()
            packets = (packet for _, packet in self._numbered_packets())
            frames = self._timed(itertools.dropwhile(lambda packet: not packet.is_keyframe, packets))
            first = list(itertools.islice(frames, 1))
            if first and first[0][0] <= seconds + 0.002:
                break
        return itertools.chain(first, frames)

    def _timed(self, packets: Iterable[Packet]) -> Iterator[tuple[float, av.VideoFrame]]:
        """Decode a run of packets that needs no other."""
        has_keyframe, has_any = False, False
        for packet in itertools.chain(packets, [None]):
            if packet is None and not has_any:
                return
            has_any, has_keyframe = True, has_keyframe or bool(packet and packet.is_keyframe)
            try:
                frames = self._decoder.decode(packet)
            except av.FFmpegError:
                if has_keyframe:  # a recording may well begin in mid-GOP
                    self._note_damage()
                continue
            for frame in frames:
                yield round(max(self._seconds(frame.best_effort_timestamp), 0), 3), frame
        self._decoder.flush_buffers()

    def _note_damage(self) -> None:
        if self._damaged_at is None:
            self._damaged_at = self.reached

    def _seconds(self, timestamp: int | None) -> float:
        return self.reached if timestamp is None else float(timestamp * self._stream.time_base) - self._start

    def _time_of(self, packet: Packet) -> float:
        timestamp = packet.dts if packet.pts is None else packet.pts
        return self.reached if timestamp is None else float(timestamp * packet.time_base) - self._start

    def _stored_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        """Return the size in square pixels, before rotation."""
        aspect = float(self._stream.sample_aspect_ratio or 1)
        return max(round(frame.width * min(max(aspect, 0.25), 4)), 1), frame.height

    def size_of(self, frame: av.VideoFrame) -> tuple[int, int]:
        """Return a frame's upright width and height."""
        width, height = self._stored_size(frame)
        return (height, width) if frame.rotation % 180 == 90 else (width, height)

    def shrunk(self, frame: av.VideoFrame, at_least: int) -> Image.Image:
        """Return a frame in RGB as it is stored, with no more detail than sides of `at_least` pixels need."""
        size = self._stored_size(frame)
        width, height = (max(round(side * min(at_least / min(size), 1)), 1) for side in size)
        small = self._reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
        return Image.fromarray(small.to_ndarray())

    def picture(self, frame: av.VideoFrame, at_least: int) -> Image.Image:
        """Do as `shrunk` does, and make the frame upright and sRGB."""
        image = tone_mapped(self.shrunk(frame, at_least), CodePoints(frame.color_primaries, frame.color_trc))
        turn = _TURNS.get(frame.rotation % 360)
        return image if turn is None else image.transpose(turn)


def _has_a_cut(keyframe: Packet, others: list[Packet]) -> bool:
    """A frame that starts a scene takes about as many bytes as a keyframe, and far more than its neighbours."""
    sizes = [packet.size for packet in others]
    return bool(sizes) and max(sizes) > max(keyframe.size / 2, 6 * statistics.median(sizes))
