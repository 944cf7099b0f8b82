"""Shopify's product CSV, under its older headings or its newer ones.

Rows with one handle are one product. The first describes it, and each may add a variant, a picture or both.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from crosslens.description import distinct
from crosslens.sources.cells import name_in
from crosslens.sources.shops.export import Cells, Export, categorised, count_in, option_field, word_in
from crosslens.sources.table import Row

_OPTIONS = [(f"option{number}_name", f"option{number}_value") for number in (1, 2, 3)]
_OF_A_VARIANT = {"option1_value", "sku", "price"}
_NEVER_INHERITED = {
    *("sku", "barcode", "regular_price", "cost", "stock", "tracker", "oversold", "variant_image", "image_alt_text"),
    *("image", "image_position", *(value for _, value in _OPTIONS)),
}
_METAFIELD = re.compile(r"_\(product\.metafields\..*\)$")


class ShopifyExport(Export):
    """A variant's id is its SKU. If it has none of its own, its id is the handle and its options."""

    NAME = "a Shopify export"
    RENAMED = {
        "url_handle": "handle",
        "body_(html)": "description",
        "body_html": "description",
        "published_on_online_store": "published",
        "standardized_product_type": "product_category",
        "custom_product_type": "type",
        "variant_sku": "sku",
        **dict.fromkeys(("variant_barcode", "variant_barcodes", "barcodes"), "barcode"),
        "variant_price": "price",
        **dict.fromkeys(("variant_compare_at_price", "compare_at_price"), "regular_price"),
        "cost_per_item": "cost",
        **dict.fromkeys(
            ("variant_inventory_qty", "inventory_quantity", "available", "available_(not_editable)"), "stock"
        ),
        **dict.fromkeys(("variant_inventory_tracker", "inventory_tracker"), "tracker"),
        **dict.fromkeys(("variant_inventory_policy", "continue_selling_when_out_of_stock"), "oversold"),
        **dict.fromkeys(("image_src", "product_image_url"), "image"),
        "variant_image_url": "variant_image",
        "google_shopping_/_google_product_category": "google_product_category",
        "google_shopping_/_gender": "gender",
        "google_shopping_/_age_group": "age_group",
        "google_shopping_/_condition": "condition",
        **dict.fromkeys(("google_shopping_/_mpn", "google_shopping_/_manufacturer_part_number_(mpn)"), "mpn"),
    }
    UNUSED = re.compile(
        r"(variant_)?(grams|fulfillment_service|requires_shipping|taxable|tax_code|weight_.*)|charge_tax|gift_card|"
        r"seo_.*|google_shopping_/.*|unit_price_.*|option\d_linked_to|included_/.*"
    )

    @classmethod
    def has_header(cls, names: set[str]) -> bool:
        """It has a handle, and a column that only Shopify names so."""
        telling = {"option1_value", "variant_sku", "variant_price", "image_src", "product_image_url"}
        return bool(names & {"handle", "url_handle"} and names & telling) and "id" not in names

    @classmethod
    def renamed(cls, heading: str) -> str:
        """Also shorten a metafield's heading to its name."""
        name = super().renamed(heading)
        return option_field(_METAFIELD.sub("", name)) if _METAFIELD.search(name) else name

    def _variants(self, rows: Iterable[Row]) -> Iterator[Row]:
        products: dict[str, list[Row]] = defaultdict(list)
        loose: list[Row] = []
        for number, cells in rows:
            for code in cells.keys() & ("sku", "barcode"):  # an apostrophe keeps a code's leading zeros
                cells[code] = name_in(cells[code]).removeprefix("'")
            if "handle" in cells:
                products[name_in(cells["handle"])].append((number, cells))
            elif self._partial:
                loose.append((number, cells))
            else:
                self._leave_out(number, "it", "without a handle")
        every = [cells for own in products.values() for _, cells in own]
        # A file that was not written by Shopify may have quantities, and name no tracker at all.
        self._all_tracked = not any("tracker" in one for one in every) and any(
            count_in(one.get("stock")) for one in every
        )
        variants = [row for handle, own in products.items() for row in self._of_product(handle, own)]
        _name_by_sku([variant for _, variant in variants])
        if uncounted := [number for number, variant in variants if "availability" not in variant and not self._partial]:
            self.notes.append((uncounted[0], f"{len(uncounted):,} tracked variants have no quantity or availability"))
        yield from variants
        yield from loose

    def _of_product(self, handle: str, rows: list[Row]) -> Iterator[Row]:
        first_number, first = next((row for row in rows if "title" in row[1]), rows[0])
        product = {name: cell for name, cell in first.items() if name not in _NEVER_INHERITED}
        status = word_in(product.get("status", "active"))
        if status != "active" or word_in(product.get("published")) in ("false", "0", "no"):
            self._leave_out(first_number, handle, "not published" if status == "active" else f"marked {status}")
            return
        product |= _categories(product) | {"group": handle}
        gallery = sorted(
            (cells for _, cells in rows if "image" in cells),
            key=lambda cells: count_in(cells.get("image_position")) or len(rows),
        )
        product["image_alt_text"] = distinct([cells.get("image_alt_text", "") for cells in gallery])
        pictures = [name_in(cells["image"]) for cells in gallery]
        taken = {cells.get("variant_image") for _, cells in rows}
        common = [picture for picture in pictures if picture not in taken]
        for number, cells in [row for row in rows if not _OF_A_VARIANT.isdisjoint(row[1])] or [(first_number, first)]:
            variant = product | {name: cell for name, cell in cells.items() if name != "image_alt_text"}
            own_picture = variant.pop("variant_image", None)
            variant["image"] = [own_picture, *common] if own_picture else pictures
            variant["id"] = "/".join([handle, *_take_options(variant)])
            if availability := self._availability(variant):
                variant["availability"] = availability
            if (count_in(variant.get("regular_price")) or 0) <= (count_in(variant.get("price")) or 0):
                variant.pop("regular_price", None)  # Shopify shows no such comparison
            for name in ("published", "status", "image_position", "tracker", "oversold", "product_category"):
                variant.pop(name, None)
            yield number, variant

    def _availability(self, variant: Cells) -> str | None:
        """Shopify sells what it does not track. A shop with several locations exports no quantities."""
        stock = count_in(variant.get("stock"))
        if "tracker" not in variant and self._partial:
            return None
        if "tracker" not in variant and (stock is None or not self._all_tracked):
            return "in_stock"
        if stock is None or stock > 0:
            return None if stock is None else "in_stock"
        return "backorder" if word_in(variant.get("oversold")) in ("continue", "true") else "out_of_stock"


def _name_by_sku(variants: list[Cells]) -> None:
    """A copy of a product has its SKUs and a longer handle, and must not take its ids away."""
    in_product = Counter((variant["group"], variant.get("sku")) for variant in variants)
    taken = set()
    for variant in sorted(variants, key=lambda variant: (len(variant["group"]), variant["group"])):
        sku = variant.get("sku")
        if sku and sku not in taken and in_product[variant["group"], sku] == 1:
            variant["id"] = sku
            taken.add(sku)


def _categories(product: Cells) -> Cells:
    """The shop's own type is a label, and stands in for a category."""
    path = str(product.get("product_category") or product.get("google_product_category") or "")
    kind = str(product.get("type", ""))
    cells = categorised(kind if path.lower() in ("", "uncategorized") or path.isdecimal() else path)
    return cells | {"label": [kind]} if kind else cells


def _take_options(variant: Cells) -> list[str]:
    """Turn a variant's options into fields, and return their values."""
    values = []
    for name_column, value_column in _OPTIONS:
        name, value = variant.pop(name_column, "option"), variant.pop(value_column, None)
        if value is not None and value != "Default Title":
            variant[option_field(name)] = [value]
            values.append(name_in(value))
    return values
