"""The splits that items were assigned. They never change, so test items stay unseen."""

from typing import NamedTuple

from crosslens.store.backend import Backend


class Assignment(NamedTuple):
    """An item's picture, and its split if it or a copy of its picture has one."""

    picture: bytes
    split: str | None


class Splits:
    """A split belongs to the item, whatever happens to its picture, and passes to copies of that picture."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def of_items(self, items: list[int]) -> dict[int, Assignment]:
        """Return the assignments of those items that have a picture."""
        sql = """
            SELECT items.key, assets.picture, coalesce(item_splits.split, picture_splits.split)
            FROM items JOIN segments ON segments.key = segment JOIN assets ON assets.key = asset
            LEFT JOIN item_splits ON item = items.key
            LEFT JOIN picture_splits ON picture_splits.picture = assets.picture
            WHERE items.key IN ?"""
        return {row[0]: Assignment(*row[1:]) for row in self._backend.rows(sql, items)}

    def assign(self, splits: dict[int, Assignment]) -> None:
        """Store splits. Of copies that are given different ones, all take the first."""
        with self._backend.transaction():
            self._backend.execute_many(
                "INSERT INTO picture_splits VALUES (?, ?) ON CONFLICT DO NOTHING", splits.values()
            )
            sql = "INSERT INTO item_splits SELECT ?, split FROM picture_splits WHERE picture = ? ON CONFLICT DO NOTHING"
            self._backend.execute_many(sql, ((item, assignment.picture) for item, assignment in splits.items()))

    def unassigned(self, items: list[int]) -> set[int]:
        """Return those of the items that have no split of their own."""
        return set(items) - set(self._backend.column("SELECT item FROM item_splits WHERE item IN ?", items))
