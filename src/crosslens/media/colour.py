"""Converts any pixel format and colour profile to 8-bit sRGB."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms


def flatten(image: Image.Image) -> Image.Image:
    """Return 8-bit opaque pixels in L, RGB or CMYK, with transparency laid over white."""
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns a 16-bit photo white.
        values = np.asarray(image, np.float32)
        grey = values * 255 if image.mode == "F" else values / 257
        grey[values == image.info.get("transparency")] = 255
        return Image.fromarray(np.nan_to_num(grey).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        opaque = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return opaque.convert("L" if image.mode in ("L", "LA") else "RGB")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply an embedded colour profile, if there is a usable one."""
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")  # `convert` would copy it


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and (source.profile.profile_description or "").startswith("sRGB"):
            return None
        # Without its one-pixel cache, a transform can be shared between threads.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except OSError, ImageCms.PyCMSError:
        return None
