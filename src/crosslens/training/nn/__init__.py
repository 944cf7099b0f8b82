"""Layers and formulas that several methods share."""
