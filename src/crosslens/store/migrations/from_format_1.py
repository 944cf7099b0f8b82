"""Carries a format 1 collection, whose tables are renamed `old_*`, into format 2. It reads no photo."""

import json
import logging
import os
import re
from collections import Counter

from crosslens.description import Description
from crosslens.locators import Locator, TarMember, Upload, VectorRow, locate
from crosslens.media.metadata import Metadata
from crosslens.records import Asset, EncoderSpec, Tuning, content_hash
from crosslens.store.backend import Backend, SqlRow
from crosslens.store.composing import Composed, current
from crosslens.store.listing import Listing, State
from crosslens.store.listings import Listings
from crosslens.store.migrations.model_config import config_from_format_1
from crosslens.store.publishing import Publisher
from crosslens.store.sources import UPLOADS
from crosslens.store.spaces import Space, Spaces

log = logging.getLogger(__name__)

_PAGE = 2048
_UPLOAD_NAME = re.compile(r"[0-9a-f]{32}\.\w+")
_PLAIN_COPIES = """
INSERT INTO sqlite_sequence SELECT substr(name, 5), seq FROM sqlite_sequence WHERE name LIKE 'old%';
INSERT INTO sources SELECT key, name, location, options, mounts, '', '{}' FROM old_sources;
INSERT INTO skipped (source, path, reason) SELECT source, path, reason FROM old_skipped;
INSERT INTO items (key, id, description, deleted)
    SELECT key, id, description, coalesce((SELECT json_extract(parts, '$.deleted') FROM old_edits WHERE item = key), 0)
    FROM old_items;
INSERT INTO edits SELECT item, json_remove(parts, '$.deleted') FROM old_edits
    WHERE json_remove(parts, '$.deleted') != '{}';
INSERT INTO suggestions SELECT * FROM old_suggestions;
INSERT INTO captions SELECT key, item, text, hash FROM old_captions;
INSERT INTO graphs SELECT * FROM old_graphs;
INSERT INTO clicks (search, item, position, clicks) SELECT * FROM old_clicks;
INSERT INTO model_history (name) SELECT one.value FROM old_settings, json_each(old_settings.value) AS one
    WHERE name = 'model history';

-- The hash of the decoded pixels goes on as the name of the picture.
INSERT INTO assets (hash, picture, width, height, embedded)
    SELECT coalesce(file_hash, pixel_hash), pixel_hash, width, height, embedded FROM old_items WHERE TRUE
    ORDER BY key ON CONFLICT DO NOTHING;
INSERT INTO segments (key, asset) SELECT key, key FROM assets;
INSERT INTO picture_splits SELECT * FROM old_splits;
INSERT INTO item_splits SELECT key, split FROM old_items JOIN old_splits USING (pixel_hash);
"""


def carry_over(backend: Backend) -> None:
    """Fill the new tables. Keys, ids and descriptions stay as they were, so rankings do."""
    log.info("Upgrading %s to format 2. This happens once, and needs free space of twice its size.", backend.folder)
    backend.execute_script(_PLAIN_COPIES)
    _carry_models(backend)
    _carry_spaces(backend)
    _mark_log_ends(backend)
    uploads = _uploads_sources(backend)
    last = 0
    while keys := backend.column("SELECT key FROM old_items WHERE key > ? ORDER BY key LIMIT ?", last, _PAGE):
        _carry_items(backend, keys, uploads)
        last = keys[-1]
    _gather_uploads(backend, uploads)
    # These had two items for one id, which the next run makes one.
    backend.execute("""
        UPDATE listings SET recheck = TRUE WHERE (source, id) IN (
            SELECT source, id FROM listings WHERE id != '' GROUP BY source, id HAVING count(*) > 1
        )""")


def _carry_models(backend: Backend) -> None:
    for uid, name, manifest, wiring, seen in backend.rows("SELECT * FROM old_models ORDER BY rowid"):
        config = json.dumps(config_from_format_1(json.loads(wiring)))
        backend.insert("models", ("uid", "name", "manifest", "config", "seen"), [(uid, name, manifest, config, seen)])


def _carry_spaces(backend: Backend) -> None:
    settings = {name: json.loads(value) for name, value in backend.rows("SELECT * FROM old_settings")}
    if not settings.get("encoder"):
        return
    spaces, spec = Spaces(backend), EncoderSpec(**settings["encoder"])
    base = spaces.create(spec, "active")
    _carry_vectors(backend, base, settings)
    manifests = [json.loads(text) for text in backend.column("SELECT manifest FROM models")]
    tunings = {Tuning(*manifest.get("tuning", ())) for manifest in manifests if manifest["encoder"] == str(spec)}
    for tuning in sorted(filter(any, tunings)):
        _carry_vectors(backend, spaces.create(spec, "active", tuning, base), settings)


def _carry_vectors(backend: Backend, space: Space, settings: dict[str, int]) -> None:
    """Format 1 named each side's vectors by a hash of the encoder and that side's weights."""
    image_tag, text_tag = (
        content_hash(f"{space.spec}{weights}".encode(errors="replace")).hex()[:12] for weights in space.tuning
    )
    if space.image_space == space.key:
        sql = """
            INSERT INTO vectors (space, segment, kind, input_hash, vector)
            SELECT ?, assets.key, iif(kind = 'regions', 'grid', kind),
                iif(kind = 'image' AND width IS NOT NULL, picture, NULL), vector
            FROM assets CROSS JOIN old_vectors ON old_vectors.hash = picture AND kind != 'text' AND encoder = ?"""
        backend.execute(sql, space.key, image_tag)
    if space.text_space == space.key:
        sql = """
            INSERT INTO text_vectors (space, hash, vector) SELECT ?, hash, vector
            FROM old_vectors WHERE kind = 'text' AND encoder = ?"""
        backend.execute(sql, space.key, text_tag)
    widths = [
        settings.get(f"width {tag} {kind}", 0)
        for tag, kind in ((image_tag, "image"), (text_tag, "text"), (image_tag, "regions"))
    ]
    backend.execute(
        "UPDATE spaces SET (image_width, text_width, grid_width) = (?, ?, ?) WHERE key = ?", *widths, space.key
    )


def _mark_log_ends(backend: Backend) -> None:
    """A search with no id has its row's number in its key. Where fewer logs reach the next row, one may have ended."""
    keys = backend.integers("SELECT key AS n FROM searches WHERE key BETWEEN 0 AND ?", 1 << 60)
    rows = (keys >> 32).tolist()
    logs = Counter(rows)
    ends = [(key,) for key, row in zip(keys.tolist(), rows, strict=True) if logs[row] > logs[row + 1]]
    backend.execute_many("INSERT INTO log_ends VALUES (?)", ends)


def _uploads_sources(backend: Backend) -> list[int]:
    """Return the sources of uploads. There is one for each place that the collection has been in."""
    found = []
    for key, location in backend.rows("SELECT key, location FROM sources ORDER BY key"):
        if os.path.basename(location) == b"uploads":
            names = backend.column("SELECT name FROM old_listings WHERE source = ?", key)
            is_here = os.fsdecode(location) == str(backend.folder / "uploads")
            has_files = any((backend.folder / "uploads" / name).exists() for name in names)
            if is_here or (has_files and all(map(_UPLOAD_NAME.fullmatch, names))):
                found.append(key)
    return found


def _gather_uploads(backend: Backend, uploads: list[int]) -> None:
    if uploads:
        backend.execute("UPDATE listings SET source = ? WHERE source IN ?", uploads[0], uploads)
        backend.execute("DELETE FROM skipped WHERE source IN ?", uploads)
        backend.execute("DELETE FROM sources WHERE key IN ?", uploads[1:])
        backend.execute("UPDATE sources SET location = ? WHERE key = ?", UPLOADS.encode(), uploads[0])


def _carry_items(backend: Backend, keys: list[int], uploads: list[int]) -> None:
    sql = """
        SELECT item, source, listed, present OR deleted, name, ids, words, sidecars, sidecar_words, path, stamp,
            assets.hash, picture, assets.width, assets.height, assets.embedded, assets.key
        FROM old_items JOIN old_listings ON item = old_items.key
        JOIN (SELECT key, deleted FROM items) AS new ON new.key = item
        JOIN assets ON assets.hash = coalesce(file_hash, pixel_hash) WHERE item IN ? ORDER BY item, source"""
    listings = [_listing(row, uploads) for row in backend.rows(sql, keys)]
    Listings(backend).add(listings)
    by_item: dict[int, list[Listing]] = {}
    for listing in listings:
        by_item.setdefault(listing.item, []).append(listing)
    composed, ids = {}, {}
    for key, public_id, description in backend.rows(
        "SELECT key, id, description FROM old_items WHERE present AND key IN ?", keys
    ):
        own = current(by_item[key])
        composed[key], ids[key] = Composed(own, own[:1], Description.loads(description)), public_id
        for listing in own:
            # Two tables' values were merged into lists, which the next run sets right.
            listing.recheck |= len(own) > 1
    Listings(backend).update([listing for listing in listings if listing.recheck])
    Publisher(backend).show(composed, ids)


def _listing(row: SqlRow, uploads: list[int]) -> Listing:
    item, source, listed, was_readable, name, ids, words, sidecars, sidecar_words, path, stamp = row[:11]
    asset = Asset(*row[11:])
    locator, stamp = _locator(os.fsdecode(path or b""), stamp or "", asset)
    if source in uploads:
        locator = Upload(name)
    # The first id is the one that the item had, so the owner's work stays with it. The next run lists the others.
    first_id, *other_ids = (ids or "").split("\n")
    return Listing(
        locator,
        source,
        first_id,
        name,
        stamp,
        words or "",
        sidecars or "",
        item=item,
        state=State.LISTED if listed else State.GONE,
        readable=bool(was_readable),
        sidecar_words=_as_metadata(sidecar_words or ""),
        recheck=bool(other_ids) or not was_readable,
        asset=asset,
    )


def _as_metadata(sidecar_words: str) -> str:
    """Format 1 did not note which sidecar a caption came from, and added them all to the file's."""
    words = Description.loads(sidecar_words)
    return sidecar_words and Metadata(lines=words.captions, keywords=words.keywords, fields=words.fields).dumps()


def _locator(path: str, stamp: str, asset: Asset) -> tuple[Locator | None, str]:
    """Unpack a stamp, which also said where a shard's member or a ready vector was."""
    if not path:
        return None, stamp
    if stamp.startswith("@"):
        _, name_length, offset, size, shard_stamp = stamp.split(" ", 4)
        return TarMember(path, path[: -int(name_length)], int(offset), int(size)), shard_stamp
    if asset.width is None:  # the array's name was not stored, and the next run fills it in
        return VectorRow(path, path[: path.rfind("img_emb") + len("img_emb")], 0), ""
    return locate(path), stamp
