"""Image and video files: their pixels as a viewer shows them, and what they say about themselves."""

RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw", ".orf", ".pef"}
    | {".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"}
)
IMAGE_SUFFIXES = RAW_SUFFIXES | (
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".hif", ".jxl", ".psd", ".pgm", ".ppm"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"}
    | {".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".vob", ".dv", ".mxf"}
)
SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


def suffix_in(name: str) -> str:
    """Return a file name's suffix in lower case, with its dot. It is empty if there is none."""
    _, dot, suffix = name.rpartition(".")
    return f".{suffix.lower()}" if dot and "/" not in suffix else ""


def is_video(name: str) -> bool:
    """Say whether a file's name is a video's."""
    return suffix_in(name) in VIDEO_SUFFIXES
