"""Comparing methods under one protocol: the benchmark, the papers' recipes, and reports."""
