"""Format 1, in which an item was a file."""

from crosslens.store.backend import Backend

_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sources (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    location BLOB NOT NULL UNIQUE,
    options TEXT NOT NULL,
    mounts TEXT NOT NULL
);

CREATE TABLE items (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL DEFAULT '',
    path BLOB UNIQUE,
    present INTEGER NOT NULL DEFAULT 0,
    stamp TEXT,
    file_hash BLOB,
    pixel_hash BLOB NOT NULL,
    width INTEGER,
    height INTEGER,
    embedded TEXT NOT NULL,
    description TEXT NOT NULL DEFAULT '{}',
    word_count INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX items_by_id ON items (id) WHERE present;
CREATE INDEX items_by_file ON items (file_hash) WHERE file_hash IS NOT NULL;
CREATE INDEX items_by_pixels ON items (pixel_hash, present);

-- What each source says of an item. A row outlives its file, so that a returning file is recognised.
CREATE TABLE listings (
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    listed INTEGER NOT NULL,
    name TEXT NOT NULL,
    ids TEXT,
    words TEXT,
    sidecars TEXT,
    sidecar_words TEXT,
    PRIMARY KEY (item, source)
) WITHOUT ROWID;
CREATE INDEX unlisted_by_id ON listings (source, ids) WHERE NOT listed;

CREATE TABLE skipped (source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, path TEXT, reason TEXT);

CREATE TABLE vectors (
    encoder TEXT NOT NULL,
    kind TEXT NOT NULL,
    hash BLOB NOT NULL,
    vector BLOB NOT NULL,
    UNIQUE (hash, kind, encoder)
);

CREATE TABLE captions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    text TEXT NOT NULL,
    hash BLOB NOT NULL,
    encoded INTEGER NOT NULL
);
CREATE INDEX captions_by_item ON captions (item);
CREATE INDEX captions_to_encode ON captions (hash) WHERE NOT encoded;

-- For filters and exact matches. Numbers are stored as numbers, and text in folded case.
CREATE TABLE fields (
    name TEXT NOT NULL,
    value NOT NULL,
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    PRIMARY KEY (name, value, item)
) WITHOUT ROWID;
CREATE INDEX fields_by_item ON fields (item);

CREATE VIRTUAL TABLE words USING fts5 (text, fields, names, tokenize = 'porter ascii', columnsize = 0);
CREATE VIRTUAL TABLE word_places USING fts5vocab (words, instance);
CREATE TRIGGER words_follow_items AFTER DELETE ON items BEGIN DELETE FROM words WHERE rowid = old.key; END;

-- The split dealt to each picture that came without one. It never changes, so test items stay unseen.
CREATE TABLE splits (pixel_hash BLOB PRIMARY KEY, split TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE models (
    uid TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    manifest TEXT NOT NULL,
    wiring TEXT NOT NULL,
    seen BLOB NOT NULL
);
CREATE TABLE graphs (
    model TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    role TEXT NOT NULL,
    onnx BLOB NOT NULL,
    PRIMARY KEY (model, role)
);

-- A search's key is a hash of what identifies it in its log, so importing a log again changes nothing.
CREATE TABLE searches (key INTEGER PRIMARY KEY, query TEXT NOT NULL);
CREATE TABLE clicks (
    search INTEGER NOT NULL,
    item INTEGER NOT NULL,
    position INTEGER NOT NULL,
    clicks INTEGER NOT NULL,
    PRIMARY KEY (search, item)
) WITHOUT ROWID;

-- What the owner set by hand, which overrides the sources part by part and survives indexing.
CREATE TABLE edits (item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE, parts TEXT NOT NULL);
CREATE TABLE suggestions (item INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE, keywords TEXT NOT NULL);

-- Caches catch up by reading this log. The nonce tells a restored backup from the history it replaced.
CREATE TABLE changes (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    key INTEGER NOT NULL,
    nonce INTEGER NOT NULL DEFAULT (random())
);
CREATE TRIGGER item_changed AFTER UPDATE OF id, present, description ON items
BEGIN INSERT INTO changes (kind, key) VALUES ('items', new.key); END;
CREATE TRIGGER item_deleted AFTER DELETE ON items
BEGIN INSERT INTO changes (kind, key) VALUES ('items', old.key); END;
CREATE TRIGGER caption_added AFTER INSERT ON captions WHEN new.encoded
BEGIN INSERT INTO changes (kind, key) VALUES ('captions', new.key); END;
CREATE TRIGGER caption_encoded AFTER UPDATE ON captions
BEGIN INSERT INTO changes (kind, key) VALUES ('captions', new.key); END;
CREATE TRIGGER caption_deleted AFTER DELETE ON captions
BEGIN INSERT INTO changes (kind, key) VALUES ('captions', old.key); END;
"""


def migrate(backend: Backend) -> None:
    """Create the tables."""
    backend.execute_script(_SCHEMA)
