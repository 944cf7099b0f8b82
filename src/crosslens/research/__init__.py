"""Comparing methods under one protocol: the benchmark, the papers' recipes, and reports."""

from crosslens.errors import require_extra

require_extra("train")
