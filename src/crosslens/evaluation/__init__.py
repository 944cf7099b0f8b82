"""Measures, splits, and the protocols that put questions to the ranker. None of it needs PyTorch."""
