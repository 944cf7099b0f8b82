"""Measures of rankings against judgements. Nothing here knows what made a ranking."""
