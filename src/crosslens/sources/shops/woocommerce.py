"""The CSV of WooCommerce's own exporter, with English headings. A variation's row names its parent's."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from crosslens.description import distinct
from crosslens.sources.cells import name_in, pictures_in
from crosslens.sources.markup import visible_text
from crosslens.sources.shops.export import Cells, Export, apply_sale, categorised, count_in, option_field, word_in
from crosslens.sources.table import Row

_ATTRIBUTE_NAME = re.compile(r"(attribute_\d+)_name")
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")
_SHORTCODE = re.compile(r"\[/?(?:[a-z]+_[a-z_]+|caption|gallery|embed|video|audio)\b[^\[\]]*\]")
_AVAILABILITY = {"1": "in_stock", "0": "out_of_stock", "backorder": "backorder"}
_NEVER_INHERITED = {"id", "sku", "barcode", "stock", "regular_price", "sale_price"}
_READ_ONLY = ("published", "visibility", "type", "parent")


class WooCommerceExport(Export):
    """An item's id is its ID, or its SKU in a file without those."""

    NAME = "a WooCommerce export"
    RENAMED = {
        "name": "title",
        "images": "image",
        "regular_price": "price",
        "visibility_in_catalog": "visibility",
        "in_stock?": "availability",
        "is_featured?": "featured",
        "gtin,_upc,_ean,_or_isbn": "barcode",
        "brands": "brand",
        "external_url": "link",
    }
    UNUSED = re.compile(
        r"tax_.*|low_stock_amount|.*\?|purchase_note|shipping_class|download_.*|grouped_products|upsells|cross_sells|"
        r"button_text|position|attribute_\d+_(visible|global|default)|meta:_wpcom_is_markdown"
    )

    @classmethod
    def has_header(cls, names: set[str]) -> bool:
        """It has a name, a key and several columns that only WooCommerce names so."""
        telling = {"visibility_in_catalog", "in_stock?", "is_featured?", "regular_price", "attribute_1_name", "parent"}
        return {"type", "name"} <= names and bool(names & {"id", "sku"}) and len(names & telling) > 1

    def _variants(self, rows: Iterable[Row]) -> Iterator[Row]:
        products = [(number, _tidied(cells)) for number, cells in rows]
        by_reference: dict[str, Cells] = {}
        for _, cells in products:
            if not _is_variation(cells):
                by_reference |= dict.fromkeys(_references(cells), cells)
        parents = [by_reference.get(cells.get("parent", "")) if _is_variation(cells) else None for _, cells in products]
        varied = {id(parent) for parent in parents}
        for (number, cells), parent in zip(products, parents, strict=True):
            name = cells.get("title") or cells.get("id", "it")
            if cause := _why_hidden(cells) or (parent and _why_hidden(parent)):
                self._leave_out(number, name, cause)
            elif id(cells) not in varied:  # else its variations stand for it
                yield number, self._variant(number, name, cells, parent)

    def _variant(self, number: int, name: object, cells: Cells, parent: Cells | None) -> Cells:
        variant = _inheriting(cells, parent) if parent else cells
        if _is_variation(cells) and not self._partial:
            if not parent:
                self.notes.append((number, f"the parent of {name} is not in the file, so it inherits nothing"))
                variant["group"] = cells.get("parent", "").removeprefix("id:")
            if "price" not in variant:  # WooCommerce does not sell it
                variant["availability"] = "out_of_stock"
        return {column: cell for column, cell in variant.items() if cell != "" and column not in _READ_ONLY}


def _tidied(cells: Cells) -> Cells:
    """Undo the exporter's escapes, and turn attributes into fields."""
    for name in cells.keys() & ("id", "sku", "parent"):
        cells[name] = name_in(cells[name])
    if "id" not in cells and "sku" in cells:
        cells["id"] = cells["sku"]
    if "title" in cells:
        cells["title"] = visible_text(str(cells["title"]))
    for name in cells.keys() & ("description", "short_description"):
        cells[name] = _SHORTCODE.sub(" ", str(cells[name]).replace("\\n", " "))
    for name in cells.keys() & ("tags", "brand"):
        cells[name] = _listed(cells[name])
    if "image" in cells:
        cells["image"] = pictures_in(cells["image"])
    if "availability" in cells:
        cells["availability"] = _AVAILABILITY.get(word_in(cells["availability"]), cells["availability"])
    cells |= categorised(*_listed(cells.pop("categories", "")))
    for attribute in [match[1] for name in cells if (match := _ATTRIBUTE_NAME.fullmatch(name))]:
        field, values = option_field(cells.pop(f"{attribute}_name")), _listed(cells.pop(f"{attribute}_value(s)", ""))
        if values:  # a variation with none is for any of its parent's
            cells[field] = values
    apply_sale(cells, cells.pop("date_sale_price_starts", None), cells.pop("date_sale_price_ends", None))
    return cells


def _listed(cell: Any) -> list[str]:
    parts = _UNESCAPED_COMMA.split(name_in(cell))
    return distinct([visible_text(part.replace("\\,", ",").strip()) for part in parts])


def _is_variation(cells: Cells) -> bool:
    return "variation" in word_in(cells.get("type"))


def _references(product: Cells) -> list[str]:
    """Return the ways in which a variation can name a parent."""
    return [f"id:{product.get('id')}", *([product["sku"]] if "sku" in product else [])]


def _why_hidden(cells: Cells) -> str | None:
    published = cells.get("published", 1)
    if count_in(published) != 1 and word_in(published) != "true":
        return f"not published (Published is {name_in(published)})"
    return "hidden from the shop's search" if word_in(cells.get("visibility")) in ("hidden", "catalog") else None


def _inheriting(variation: Cells, parent: Cells) -> Cells:
    """A variation shows its own picture first, and then its parent's gallery."""
    variant = {name: cell for name, cell in parent.items() if name not in _NEVER_INHERITED} | variation
    variant |= {"group": parent.get("id", ""), "parent_sku": parent.get("sku", "")}
    variant["image"] = distinct([*variation.get("image", []), *parent.get("image", [])])
    if word_in(variation.get("stock")) == "parent":
        variant["stock"] = parent.get("stock", "")
    if "description" in variation and "description" in parent:  # the shop shows both
        variant["description"] = [variation["description"], parent["description"]]
    return variant
