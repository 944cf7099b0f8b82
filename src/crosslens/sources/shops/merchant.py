"""A Google Merchant Center feed, in which each row is a whole variant already."""

import functools
import re
from collections.abc import Iterable, Iterator

from crosslens.sources.cells import name_in, pictures_in
from crosslens.sources.markup import visible_text
from crosslens.sources.shops.export import Cells, Export, apply_sale, categorised, count_in, has_passed, word_in
from crosslens.sources.table import Row, column_name

_SHARED = ("title", "description", "image", "brand", "category", "label", "link")
"""What a variant that lacks it takes from the first of its group that has it."""
_AVAILABILITY = {
    **dict.fromkeys(("instock", "limitedavailability", "onlineonly"), "in_stock"),
    **dict.fromkeys(("outofstock", "soldout", "discontinued"), "out_of_stock"),
    **dict.fromkeys(("preorder", "presale"), "preorder"),
    **dict.fromkeys(("backorder", "availablefororder"), "backorder"),
}
"""Google's values, and those of schema.org that it accepts."""


class MerchantFeed(Export):
    """An item's id is its `id`, and its group is its `item_group_id`."""

    NAME = "a Google Merchant feed"
    RENAMED = {
        "image_link": "image",
        "summary": "description",
        "cost_of_goods_sold": "cost",
        "keywords": "tags",
    }
    UNUSED = re.compile(r"(shipping|tax|installment)(\(.*\))?(_\d+)?|identifier_exists|(ex|in)cluded_destination")

    @classmethod
    def has_header(cls, names: set[str]) -> bool:
        """It has `id` and `image_link`."""
        return {"id", "image_link"} <= {name.removeprefix("g:") for name in names}

    @classmethod
    def renamed(cls, heading: str) -> str:
        """A table that was made from XML may keep the prefix `g:`."""
        return super().renamed(column_name(heading).removeprefix("g:"))

    def _variants(self, rows: Iterable[Row]) -> Iterator[Row]:
        variants = [(number, _tidied(cells)) for number, cells in rows]
        shared: dict[str, Cells] = {}
        for _, cells in reversed(variants):
            if "group" in cells:
                shared.setdefault(cells["group"], {}).update((name, cells[name]) for name in _SHARED if name in cells)
        seen: set[str] = set()
        for number, cells in variants:
            name = name_in(cells.get("id", ""))
            if word_in(cells.get("pause")) == "all":
                self._leave_out(number, name, "paused")
            elif has_passed(cells.get("expiration_date")):
                self._leave_out(number, name, "expired")
            elif name in seen:
                self.notes.append((number, f"an earlier row has the id {name}, so this one is left out"))
            else:
                seen.update([name] if name else [])
                if cells.get("availability", "in_stock") not in _AVAILABILITY.values():
                    self.notes.append((number, f"{name} has the unknown availability {cells['availability']!r}"))
                yield number, cells if self._partial else shared.get(cells.get("group", ""), {}) | cells


def _tidied(cells: Cells) -> Cells:
    links = ["image", *(name for name in cells if name.startswith("additional_image_link"))]
    if pictures := [picture for name in links for picture in pictures_in(cells.pop(name, None))]:
        cells["image"] = pictures
    if "item_group_id" in cells:
        cells["group"] = name_in(cells["item_group_id"])
    if isinstance(cells.get("title"), str):
        cells["title"] = visible_text(cells["title"])
    if "availability" in cells:
        written = word_in(cells["availability"])
        cells["availability"] = _AVAILABILITY.get(re.sub(r".*/|[\W_]", "", written), written)
    if "category" not in cells and (paths := cells.get("product_type") or cells.get("google_product_category")):
        cells |= _categories(*map(str, paths if isinstance(paths, list) else [paths]))
    start, _, end = str(cells.pop("sale_price_effective_date", "")).partition("/")
    if "sale_price" in cells and count_in(cells["sale_price"]):  # feeds write 0 for no sale
        apply_sale(cells, start, end)
    return cells


@functools.lru_cache(maxsize=1024)
def _categories(*cells: str) -> Cells:
    """A bare comma parts paths, and one before a space is part of a name. Google's own may be given by number."""
    paths = []
    for cell in cells:
        parts = cell.split(",")
        is_a_list = all(">" in part for part in parts) and not any(part.startswith(" ") for part in parts)
        paths += parts if is_a_list else [cell]
    return categorised(*(visible_text(path) for path in paths if not path.isdecimal()))
