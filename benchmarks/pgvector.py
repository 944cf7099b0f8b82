"""pgvector's HNSW beside the local scan, on a million generated vectors."""

import itertools
import shutil

import numpy as np
import psycopg

from benchmarks import generate
from benchmarks.data import default_encoder, rows
from benchmarks.measure import seconds, side_by_side, table
from benchmarks.postgres_server import PostgresServer
from crosslens import Collection
from crosslens.encoders.hub import DEFAULT_ENCODER
from crosslens.index.flat import best
from crosslens.search.top_k import SHORTLIST

SIZE, WIDTH, QUERIES = 10**6, 768, 41
SETTINGS = {
    "shared_buffers": "5GB",
    "maintenance_work_mem": "4GB",
    "max_wal_size": "20GB",
    "jit": "off",
    "max_parallel_maintenance_workers": 0,
}
BREADTHS = (200, 500, 1000)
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


def in_graph(connection, name, query, centre, condition, count, breadth):
    """Search a graph, going on past `breadth` candidates if a filter needs that. Bits are rescored by half floats."""
    connection.execute(f"SET hnsw.ef_search = {breadth}; SET hnsw.iterative_scan = relaxed_order")
    distance = "code <~> %(code)s::varbit" if name == "binary" else "vector <#> %(vector)s::halfvec"
    sql = f"""
        SELECT key FROM (
            SELECT key, vector FROM pictures WHERE {condition} ORDER BY {distance} LIMIT {max(breadth, count)}
        ) AS near ORDER BY vector <#> %(vector)s::halfvec LIMIT {count}"""
    # A text is far from every picture, so its own signs are taken without the pictures' centre.
    is_picture = query @ centre > 0.5 * (centre @ centre)
    values = {"code": code_of(query, centre * is_picture), "vector": str(query.tolist())}
    return [key for (key,) in connection.execute(sql, values, prepare=False)]


def race(connection, collection):
    """Yield each contender's time and recall, for the shortlist that the ranker asks for."""
    index, places = collection._engine.searchers.snapshot().images, np.arange(-1, SIZE)
    centre = next(shards()).mean(axis=0, dtype=np.float32)
    texts = default_encoder().encode_texts([row["captions"][0] for row in rows("coco", "test")[:QUERIES]])
    filters = {
        "TRUE": index.live,
        "year >= 2020": index.live & (places % 25 >= 20),
        "year = 2003": index.live & (places % 25 == 3),
        "shelf = 7": index.live & (places % 1000 == 7),
    }
    for kind, queries in (("Texts", texts), ("Pictures", generate.coco_mixes(1, QUERIES))):
        scores = np.pad(
            np.concatenate([queries @ shard.astype(np.float32).T for shard in shards()], axis=1), ((0, 0), (1, 0))
        )
        for condition, allowed in filters.items():
            truths = [np.flatnonzero(allowed)[best(row[allowed], SHORTLIST)] for row in scores]
            contenders = {"local": lambda n: index.shortlist(queries[n], SHORTLIST, allowed)}
            for name, breadth in itertools.product(INDEXES, BREADTHS):
                contenders[f"{name} {breadth}"] = lambda n, name=name, breadth=breadth: in_graph(
                    connection, name, queries[n], centre, condition, SHORTLIST, breadth
                )
            found = {name: [search(n) for n in range(QUERIES)] for name, search in contenders.items()}
            cells = []
            for name, took in side_by_side(contenders, list(range(QUERIES))).items():
                recalls = [
                    np.mean(
                        [np.isin(truth[:top], keys).mean() for keys, truth in zip(found[name], truths, strict=True)]
                    )
                    for top in (10, SHORTLIST)
                ]
                cells.append(f"{1000 * took:.1f} ms, {recalls[0]:.2f}, {recalls[1]:.2f}")
            scan = side_by_side({"": index.estimates}, list(queries))[""]
            yield kind, f"{allowed.mean():.1%}", f"{1000 * scan:.1f} ms", *cells


def sizes(connection, collection):
    """Yield what a million items cost in PostgreSQL."""
    indexing = seconds(lambda: collection.index(generate.coco_source(SIZE), encoder=DEFAULT_ENCODER))
    caching = seconds(collection.refresh_caches)
    sql = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = %s"
    (stored,) = connection.execute(sql, [collection.address.schema]).fetchone()
    cached = sum(path.stat().st_size for path in collection.path.rglob("*") if path.is_file())
    searching = side_by_side({"": lambda vector: collection.search(vector=vector)}, list(generate.coco_mixes(2, 61)))[
        ""
    ]
    yield (
        f"{indexing:.0f} s",
        f"{int(stored) / 1e9:.1f} GB",
        f"{caching:.0f} s",
        f"{cached / 1e9:.1f} GB",
        f"{1000 * searching:.0f} ms",
    )


def show_race(connection, collection):
    header = ["`index`", "Database", "Building a machine's caches", "Their size", "A search by vector"]
    table(f"{SIZE:,} ready vectors in PostgreSQL", header, sizes(connection, collection))
    graphs = [f"HNSW, {name}, ef {breadth}" for name, breadth in itertools.product(INDEXES, BREADTHS)]
    title = f"The best {SHORTLIST} of {SIZE:,}: median time, recall of the best 10, and of all"
    table(
        title, ["Queries", "Filter passes", "The scan alone", "Local shortlist", *graphs], race(connection, collection)
    )


def main():
    with PostgresServer(**SETTINGS) as server, psycopg.connect(server.url(), autocommit=True) as connection:
        load(connection)
        table("Building HNSW (m 16, ef_construction 64)", ["Vectors", "Time", "Size"], build(connection))
        show_race(connection, collection := Collection(server.url("million")))
        shutil.rmtree(collection.path)
