"""The public name of the benchmark."""

from crosslens.research.benchmark import Benchmark

__all__ = ["Benchmark"]
