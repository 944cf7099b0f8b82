"""`python -m benchmarks [NAME ...]` measures crosslens beside its peers and prints the tables of docs/results.md."""

import importlib
import sys

NAMES = (
    "indexing",
    "video",
    "accuracy",
    "processors",
    "queries",
    "tables",
    "fusion",
    "regions",
    "matches",
    "understanding",
    "copies",
    "facets",
    "concepts",
    "learning",
    "hashing",
    "scale",
    "released",
    "million",
    "clicks",
    "shoppers",
    "storefront",
    "serving",
    "machines",
    "pgvector",
    "page",
    "encoders",
    "gpu",
    "everything",
)

for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"There is no benchmark {name}. Choose from {', '.join(NAMES)}.")
    importlib.import_module(f"benchmarks.{name}").main()
