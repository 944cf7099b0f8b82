"""Shop systems' own exports, each turned into a plain table with a row for every variant."""

from collections.abc import Collection

from crosslens.sources.columns import FILE_COLUMNS
from crosslens.sources.shops.export import Export
from crosslens.sources.shops.merchant import MerchantFeed
from crosslens.sources.shops.shopify import ShopifyExport
from crosslens.sources.shops.woocommerce import WooCommerceExport

EXPORTS = {kind.NAME: kind for kind in (ShopifyExport, WooCommerceExport, MerchantFeed)}


def export_with(names: Collection[str]) -> type[Export] | None:
    """Return the kind of export that has these columns, if any does. A table that names its files is none."""
    if any(name in names for name in FILE_COLUMNS):
        return None
    return next((kind for kind in EXPORTS.values() if kind.has_header(set(names))), None)
