"""Format 2: items, assets, segments and spaces."""

import secrets
import time

from crosslens.store.backend import Backend

_SET_ASIDE = """
DROP TRIGGER words_follow_items;
DROP TRIGGER item_changed;
DROP TRIGGER item_deleted;
DROP TRIGGER caption_added;
DROP TRIGGER caption_encoded;
DROP TRIGGER caption_deleted;
DROP TABLE word_places;
DROP TABLE words;
DROP TABLE fields;
DROP TABLE changes;
DROP INDEX items_by_id;
DROP INDEX captions_by_item;
"""
_REBUILT = (
    *("settings", "sources", "items", "listings", "skipped", "vectors", "captions", "splits"),
    *("models", "graphs", "edits", "suggestions", "searches", "clicks"),
)

_SCHEMA = """
CREATE TABLE sources (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    location BLOB NOT NULL UNIQUE,
    options TEXT NOT NULL,
    mounts TEXT NOT NULL,
    version TEXT NOT NULL,
    superseded TEXT NOT NULL
);
CREATE TABLE skipped (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL,
    path TEXT NOT NULL,
    reason TEXT NOT NULL
);
CREATE TABLE passed_over (source INTEGER PRIMARY KEY, counts TEXT NOT NULL);

-- What each source says. `Listing` describes the columns, and `locator_columns` the five that make its locator.
CREATE TABLE listings (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL,
    item INTEGER NOT NULL,
    asset INTEGER,
    state INTEGER NOT NULL,
    id TEXT NOT NULL,
    position INTEGER NOT NULL,
    partial BOOLEAN NOT NULL,
    refers BOOLEAN NOT NULL,
    readable BOOLEAN NOT NULL,
    recheck BOOLEAN NOT NULL,
    revision INTEGER NOT NULL,
    path BLOB NOT NULL,
    kind TEXT NOT NULL,
    container BLOB,
    start INTEGER,
    size INTEGER,
    name TEXT NOT NULL,
    stamp TEXT NOT NULL,
    words TEXT NOT NULL,
    sidecars TEXT NOT NULL,
    sidecar_words TEXT NOT NULL
);
CREATE INDEX listings_by_path ON listings (path, id);
CREATE INDEX listings_by_id ON listings (id) WHERE id != '';
CREATE INDEX listings_by_item ON listings (item);
CREATE INDEX listings_by_asset ON listings (asset, source, state);
CREATE INDEX listings_by_source ON listings (source, state, item);
CREATE INDEX partial_listings ON listings (source) WHERE partial;

-- The copies in the folder `downloads`. `etag` and `modified` are the server's, and `checked` is a Unix time.
CREATE TABLE downloads (
    url BLOB PRIMARY KEY,
    stamp TEXT NOT NULL,
    etag TEXT NOT NULL,
    modified TEXT NOT NULL,
    checked REAL NOT NULL
) WITHOUT ROWID;

-- A ready vector is an asset with no width.
CREATE TABLE assets (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    hash BLOB NOT NULL UNIQUE,
    picture BLOB NOT NULL,
    width INTEGER,
    height INTEGER,
    embedded TEXT NOT NULL
);
CREATE INDEX assets_by_picture ON assets (picture);
-- Assets that may have lost their last listing.
CREATE TABLE discarded (asset INTEGER PRIMARY KEY);

-- A still picture is one segment, with no time. A video has one for each moment, in order.
CREATE TABLE segments (key INTEGER PRIMARY KEY AUTOINCREMENT, asset INTEGER NOT NULL, seconds REAL);
CREATE INDEX segments_by_asset ON segments (asset);

CREATE TABLE spaces (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    revision TEXT NOT NULL,
    preset TEXT NOT NULL,
    image_tuning TEXT NOT NULL,
    text_tuning TEXT NOT NULL,
    base INTEGER,
    state TEXT NOT NULL,
    image_width INTEGER NOT NULL DEFAULT 0,
    text_width INTEGER NOT NULL DEFAULT 0,
    grid_width INTEGER NOT NULL DEFAULT 0,
    region_sizes BLOB,
    caught_up INTEGER NOT NULL DEFAULT 0,
    incomplete BOOLEAN NOT NULL DEFAULT FALSE
);
-- A segment has a row for each kind: `image`, its own vector, and perhaps `regions`, `grid` and `perceptual_hash`.
CREATE TABLE vectors (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    space INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    kind TEXT NOT NULL,
    input_hash BLOB,
    vector BLOB NOT NULL,
    UNIQUE (segment, space, kind)
);
CREATE INDEX vectors_by_input ON vectors (input_hash) WHERE input_hash IS NOT NULL;
CREATE TABLE text_vectors (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    space INTEGER NOT NULL,
    hash BLOB NOT NULL,
    vector BLOB NOT NULL,
    UNIQUE (hash, space)
);

-- `deleted` is the revision at which the owner took it out. The columns after it are derived by publishing.
CREATE TABLE items (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    deleted INTEGER NOT NULL DEFAULT 0,
    present BOOLEAN NOT NULL DEFAULT FALSE,
    listing INTEGER,
    segment INTEGER,
    width INTEGER,
    height INTEGER,
    word_count INTEGER NOT NULL DEFAULT 0,
    group_name TEXT NOT NULL DEFAULT '',
    paths BLOB,
    description TEXT NOT NULL DEFAULT '',
    terms TEXT NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX items_by_id ON items (id) WHERE present;
CREATE INDEX hidden_items ON items (id) WHERE NOT present;

-- An item as one of its sources alone describes it, where the others change that. Its values are indexed apart.
CREATE TABLE source_views (
    item INTEGER NOT NULL,
    source INTEGER NOT NULL,
    listing INTEGER,
    width INTEGER,
    height INTEGER,
    paths BLOB NOT NULL,
    description TEXT NOT NULL,
    terms TEXT NOT NULL,
    PRIMARY KEY (item, source)
);

-- An item's segments after its first.
CREATE TABLE extra_segments (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL,
    listing INTEGER NOT NULL,
    segment INTEGER NOT NULL
);
CREATE INDEX extra_segments_by_item ON extra_segments (item);

CREATE TABLE captions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL,
    text TEXT NOT NULL,
    hash BLOB NOT NULL
);
CREATE INDEX captions_by_item ON captions (item);
CREATE INDEX captions_by_hash ON captions (hash);

-- `source` is 0, but for the terms of `source_views`. `item_terms.py` names the parts.
CREATE TABLE postings (
    source INTEGER NOT NULL,
    stem TEXT NOT NULL,
    item INTEGER NOT NULL,
    part TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (source, stem, item, part)
) WITHOUT ROWID;
CREATE TABLE words (word TEXT PRIMARY KEY, items INTEGER NOT NULL) WITHOUT ROWID;

-- `spelling` is null where it equals the folded value. Dates are ISO text.
CREATE TABLE text_values (
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    item INTEGER NOT NULL,
    spelling TEXT,
    PRIMARY KEY (name, value, item)
) WITHOUT ROWID;
CREATE INDEX text_values_by_item ON text_values (item);
CREATE TABLE number_values (
    name TEXT NOT NULL,
    value NUMERIC NOT NULL,
    item INTEGER NOT NULL,
    PRIMARY KEY (name, value, item)
) WITHOUT ROWID;
CREATE INDEX number_values_by_item ON number_values (item);

CREATE TABLE edits (item INTEGER PRIMARY KEY, parts TEXT NOT NULL);
CREATE TABLE marks (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    spelling_key TEXT NOT NULL,
    item INTEGER NOT NULL,
    query TEXT NOT NULL,
    is_right BOOLEAN NOT NULL,
    for_label BOOLEAN NOT NULL,
    date TEXT NOT NULL,
    UNIQUE (spelling_key, item)
);
CREATE INDEX marks_by_item ON marks (item);
CREATE TABLE suggestions (item INTEGER PRIMARY KEY, keywords TEXT NOT NULL);
CREATE TABLE item_splits (item INTEGER PRIMARY KEY, split TEXT NOT NULL);
CREATE TABLE picture_splits (picture BLOB PRIMARY KEY, split TEXT NOT NULL) WITHOUT ROWID;

-- `LoggedSearch` describes the columns. The key of an imported search is a hash of what identifies it in its log.
CREATE TABLE searches (
    key INTEGER PRIMARY KEY,
    query TEXT NOT NULL,
    time INTEGER NOT NULL DEFAULT 0,
    matches INTEGER,
    shown BLOB,
    teams BLOB,
    comparison INTEGER
);
-- `bonus` is what a cart or a purchase adds to the clicks.
CREATE TABLE clicks (
    search INTEGER NOT NULL,
    item INTEGER NOT NULL,
    position INTEGER NOT NULL,
    clicks INTEGER NOT NULL,
    bonus INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (search, item)
) WITHOUT ROWID;
-- `source` is that of the public server that was asked, or 0. `visitors` is emptied once there are enough.
CREATE TABLE past_queries (
    query TEXT NOT NULL,
    source INTEGER NOT NULL,
    searches INTEGER NOT NULL,
    time INTEGER NOT NULL,
    visitors BLOB NOT NULL,
    is_shared BOOLEAN NOT NULL,
    PRIMARY KEY (query, source)
) WITHOUT ROWID;
CREATE TABLE comparisons (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    first TEXT NOT NULL,
    second TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER
);
CREATE TABLE signing_key (secret BLOB NOT NULL);
CREATE INDEX clicked_items ON clicks (item, clicks) WHERE clicks > 0;
CREATE TABLE log_ends (search INTEGER PRIMARY KEY);

CREATE TABLE models (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL UNIQUE,
    manifest TEXT NOT NULL,
    config TEXT NOT NULL,
    seen BLOB NOT NULL
);
CREATE TABLE graphs (model TEXT NOT NULL, role TEXT NOT NULL, onnx BLOB NOT NULL, PRIMARY KEY (model, role));
CREATE TABLE model_history (key INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL);

-- `Job` describes the columns. `models` are the uids of those that there were when it started.
CREATE TABLE jobs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    server TEXT NOT NULL,
    models TEXT NOT NULL,
    state TEXT NOT NULL,
    stage TEXT NOT NULL,
    done INTEGER NOT NULL,
    total INTEGER,
    result TEXT NOT NULL,
    error TEXT NOT NULL,
    is_stopping BOOLEAN NOT NULL DEFAULT FALSE
);

-- `keys` are packed little-endian 64-bit keys of the table `mirrored`.
CREATE TABLE changes (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    mirrored TEXT NOT NULL,
    nonce INTEGER NOT NULL,
    keys BLOB NOT NULL
);
"""


def create(backend: Backend) -> None:
    """Create the tables."""
    backend.execute_script(_SCHEMA)
    backend.execute("INSERT INTO signing_key VALUES (?)", secrets.token_bytes(32))


def migrate(backend: Backend) -> None:
    """Create the tables beside those of format 1, and carry the old ones' content over."""
    backend.execute_script(_SET_ASIDE)
    for table in _REBUILT:
        backend.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create(backend)
    backend.execute("INSERT INTO searches (key, query, time) SELECT key, query, ? FROM old_searches", int(time.time()))
    if backend.value("SELECT 1 FROM sqlite_sequence"):  # else nothing was ever stored
        from crosslens.store.migrations.from_format_1 import carry_over

        carry_over(backend)
    for table in _REBUILT:
        backend.execute(f"DROP TABLE old_{table}")
