"""Items that several sources list, as each of those alone describes them. A public server shows these."""

from collections import defaultdict

from crosslens.description import Description
from crosslens.store.backend import Backend
from crosslens.store.composing import Composed, compose
from crosslens.store.edits import EditLog
from crosslens.store.fields import FieldIndex
from crosslens.store.item_terms import terms_of
from crosslens.store.postings import Postings

_COLUMNS = ("item", "source", "listing", "width", "height", "paths", "description", "terms")


class SourceViews:
    """A view is stored only where it differs from the whole item. The owner's edits apply to every view."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, items: dict[int, Composed]) -> None:
        """Store the views of items that have none now."""
        shared = [key for key, item in items.items() if len({listing.source for listing in item.listings}) > 1]
        edits = EditLog(self._backend).of_items(shared)
        views: dict[int, dict[int, Composed]] = defaultdict(dict)
        for key in shared:
            whole = items[key]
            for source in {listing.source for listing in whole.listings}:
                own = [listing for listing in whole.listings if listing.source == source]
                view = compose(own, edits.get(key)) or Composed(own, [], Description())
                if (view.description, view.paths) != (whole.description, whole.paths):
                    views[source][key] = view
        for source, by_item in views.items():
            terms = {key: terms_of(view)[0] for key, view in by_item.items()}
            rows = [
                (
                    key,
                    source,
                    view.pictures[0].key if view.pictures else None,
                    *view.size,
                    view.paths,
                    view.description.dumps(),
                    terms[key],
                )
                for key, view in by_item.items()
            ]
            self._backend.add_rows("source_views", _COLUMNS, rows)
            FieldIndex(self._backend, source).add(by_item)
            Postings(self._backend, source).replace({key: ("", own) for key, own in terms.items()})

    def delete(self, items: list[int]) -> None:
        """Forget items' views. Their indexed values go with the items' own."""
        by_source: dict[int, dict[int, tuple[str, str]]] = defaultdict(dict)
        for source, key, terms in self._backend.rows(
            "SELECT source, item, terms FROM source_views WHERE item IN ?", items
        ):
            by_source[source][key] = (terms, "")
        for source, changes in by_source.items():
            Postings(self._backend, source).replace(changes)
        self._backend.execute("DELETE FROM source_views WHERE item IN ?", items)
