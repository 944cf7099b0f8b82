"""Shop systems' own exports, each turned into a plain table with a row for every variant."""

from collections.abc import Collection

from crosslens.sources.shops.export import Export
from crosslens.sources.shops.merchant import MerchantFeed
from crosslens.sources.shops.shopify import ShopifyExport
from crosslens.sources.shops.woocommerce import WooCommerceExport

EXPORTS = {kind.NAME: kind for kind in (ShopifyExport, WooCommerceExport, MerchantFeed)}


def export_with(names: Collection[str]) -> type[Export] | None:
    """Return the kind of export that has these columns, if any does."""
    return next((kind for kind in EXPORTS.values() if kind.has_header(set(names))), None)
