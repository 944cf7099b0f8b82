"""pgvector's HNSW beside the local scan, on a million generated vectors."""

import numpy as np

from benchmarks import generate
from benchmarks.measure import seconds

SIZE, WIDTH, QUERIES = 10**6, 768, 41
SETTINGS = {"shared_buffers": "5GB", "maintenance_work_mem": "4GB", "max_wal_size": "20GB", "jit": "off"}
INDEXES = {"binary": "code bit_hamming_ops", "half": "vector halfvec_ip_ops"}


def shards():
    return (np.load(path) for path in sorted((generate.coco_source(SIZE) / "img_emb").iterdir()))


def code_of(vector, centre):
    """Uncentred, most of the signs are the same for every picture."""
    return (np.uint8(vector > centre) + ord("0")).tobytes().decode()


def load(connection):
    """Fill a table in the types' binary formats."""
    connection.execute("CREATE EXTENSION vector")
    columns = f"key int, year int, shelf int, code bit({WIDTH}), vector halfvec({WIDTH}) STORAGE PLAIN"
    connection.execute(f"CREATE UNLOGGED TABLE pictures ({columns})")
    centre, place = next(shards()).mean(axis=0, dtype=np.float32), 0
    code_head, vector_head = WIDTH.to_bytes(4), WIDTH.to_bytes(2) + bytes(2)
    with connection.cursor().copy("COPY pictures FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(["int4", "int4", "int4", "bytea", "bytea"])
        for shard in shards():
            for code, vector in zip(np.packbits(shard > centre, axis=1), shard.astype(">f2"), strict=True):
                fields = (place + 1, 2000 + place % 25, place % 1000)
                copy.write_row((*fields, code_head + code.tobytes(), vector_head + vector.tobytes()))
                place += 1
    connection.execute("CREATE INDEX ON pictures (year); CREATE INDEX ON pictures (shelf); ANALYZE pictures")


def build(connection):
    for name, column in INDEXES.items():
        took = seconds(lambda: connection.execute(f"CREATE INDEX {name}_graph ON pictures USING hnsw ({column})"))
        (size,) = connection.execute("SELECT pg_relation_size(%s)", [f"{name}_graph"]).fetchone()
        yield name, f"{took / 60:.0f} min", f"{size / 1e6:,.0f} MB"
