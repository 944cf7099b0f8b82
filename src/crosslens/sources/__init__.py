"""Sources of items. Each yields records of what it holds and of what it could not read, and knows no store."""
