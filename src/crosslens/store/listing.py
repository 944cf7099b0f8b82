"""What a source says of an item: one listing for each id and picture."""

import enum
from dataclasses import dataclass

from crosslens.locators import Locator
from crosslens.records import Asset


class State(enum.IntEnum):
    """Whether the source still lists it."""

    LISTED = 0
    LEAVING = 1
    """Not in the run that is going on. It stays in searches until that ends, since it may turn up elsewhere."""
    GONE = 2
    """Kept so that it is recognised if it returns."""


@dataclass(slots=True, eq=False)
class Listing:
    """A file, or the rows of a table that share an id and a picture."""

    locator: Locator | None
    source: int
    id: str
    """The table's id, if it has one."""
    name: str
    stamp: str
    words: str = ""
    """A line of `Description` for each row."""
    sidecars: str = ""
    position: int = 0
    """Orders the pictures of one id."""
    partial: bool = False
    """It came from a delta, and overrides its source until that has a new version."""
    item: int = 0
    state: int = State.LISTED
    readable: bool = False
    """Whether the file still holds `asset`."""
    sidecar_words: str = ""
    """The `Metadata` of its sidecars."""
    recheck: bool = False
    """The next run must look at it again even if nothing has changed."""
    refers: bool = False
    """It only adds words to an item that something else lists."""
    revision: int = 0
    """When it last said something new. Of two tables, the newer wins."""
    key: int = 0
    asset: Asset | None = None

    @property
    def path(self) -> str:
        """Its picture's path, or nothing."""
        return self.locator.path if self.locator else ""

    @property
    def is_live(self) -> bool:
        """Whether it counts towards its item."""
        return self.state != State.GONE

    @property
    def gives_id(self) -> bool:
        """Whether it makes its item a table's, and not a file's."""
        return bool(self.id) and not self.refers

    @property
    def picture(self) -> bytes | None:
        """What its file shows, or last showed."""
        return self.asset.picture if self.asset else None
