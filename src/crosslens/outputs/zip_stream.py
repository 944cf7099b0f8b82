"""A ZIP file whose bytes are handed on as they are written."""

import io
import zipfile
from collections.abc import Buffer, Iterator

_BLOCK = 1 << 20


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self._blocks: list[bytes] = []

    def write(self, block: Buffer) -> int:
        self._blocks.append(bytes(block))
        return len(self._blocks[-1])

    def flush(self) -> None:
        """An archive that was abandoned still flushes, when it is collected."""

    def take(self) -> bytes:
        blocks, self._blocks = self._blocks, []
        return b"".join(blocks)


class ZipStream:
    """Nothing is compressed, as photos and videos do not shrink."""

    def __init__(self) -> None:
        self._sink = _Sink()
        self._archive = zipfile.ZipFile(self._sink, "w")

    def add(self, name: str, content: str | bytes) -> Iterator[bytes]:
        """Yield the blocks of a member, given its path or its bytes."""
        if isinstance(content, bytes):
            self._archive.writestr(name, content)
        else:
            entry = zipfile.ZipInfo.from_file(content, name, strict_timestamps=False)
            with open(content, "rb") as file, self._archive.open(entry, "w") as member:
                while block := file.read(_BLOCK):
                    member.write(block)
                    yield self._sink.take()
        yield self._sink.take()

    def finish(self) -> bytes:
        """Return the last block."""
        self._archive.close()
        return self._sink.take()
