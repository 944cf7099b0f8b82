"""From a source to the store: list, compare, decode, encode, commit."""
