"""The errors a user can cause. Each message names the cause and the remedy."""


class CrosslensError(Exception):
    """Something that the user can put right."""


class SourceError(CrosslensError):
    """A folder, table or annotation file cannot be read."""


class ImageError(CrosslensError):
    """A file cannot be decoded as an image."""


class EncoderError(CrosslensError):
    """The encoder cannot be fetched or run, or is not the collection's."""


class StoreError(CrosslensError):
    """The collection cannot be opened or written."""


class QueryError(CrosslensError):
    """A search cannot be run as asked."""
