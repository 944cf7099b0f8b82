"""Films that are assembled from photos, with pans, cuts and fades."""

from dataclasses import dataclass

import av
import numpy as np
from PIL import Image

ZOOM = 1.15  # what a pan has to move in


@dataclass
class Scene:
    """It fades in over the first `fade` seconds, from the scene before or, if `through_black`, from black."""

    path: str
    start: float
    end: float
    fade: float
    through_black: bool
    pan: np.ndarray


def script(paths, seed):
    """Return a scene of 2 to 6 seconds for each photo. Half begin with a cut."""
    random, scenes, start = np.random.default_rng(seed), [], 0.0
    for number, path in enumerate(paths):
        length, kind = random.uniform(2, 6), random.integers(4) if number else 0
        fade = random.uniform(0.4, 1) if kind >= 2 else 0
        scenes.append(Scene(str(path), start, start + length, fade, kind == 3, random.random((2, 2))))
        start += length
    return scenes


def view(scene, photo, seconds, size):
    """Return what the camera sees of a photo that fills the frame."""
    scale = min(photo.width / size[0], photo.height / size[1]) / ZOOM
    window = np.multiply(size, scale)
    progress = np.clip((seconds - scene.start) / (scene.end - scene.start), 0, 1)
    corner = (photo.size - window) * (scene.pan[0] + (scene.pan[1] - scene.pan[0]) * progress)
    return photo.resize(size, Image.Resampling.BILINEAR, (*corner, *np.minimum(corner + window, photo.size)))


def frames(scenes, size, rate):
    last, number = None, 0
    for scene in scenes:
        photo = Image.open(scene.path).convert("RGB")
        before = Image.new("RGB", size) if scene.through_black or not last else last
        while (seconds := number / rate) < scene.end:
            last = view(scene, photo, seconds, size)
            is_fading = seconds - scene.start < scene.fade
            yield Image.blend(before, last, (seconds - scene.start) / scene.fade) if is_fading else last
            number += 1


def write(path, images, *, rate=24, codec="libx264", options=None, grain=0, prepare=None, pixels="yuv420p"):
    """Encode some images. `grain` adds a sensor's noise, without which a pan takes far fewer bits than real footage."""
    random, stream, noise = np.random.default_rng(0), None, None
    with av.open(str(path), "w") as container:
        for image in images:
            if not stream:
                quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
                stream = container.add_stream(codec, rate, options=quiet | (options or {}))
                stream.codec_context.width, stream.codec_context.height = image.size
                stream.codec_context.pix_fmt = pixels
                noise = random.integers(-grain, grain + 1, (image.height + 64, image.width), np.int16)
                if prepare:
                    prepare(container, stream)
            frame = av.VideoFrame.from_image(image)
            if grain:
                planes = frame.to_ndarray(format="yuv420p").copy()
                luma, shift = planes[: image.height], random.integers(64)
                luma[:] = (luma + noise[shift : shift + image.height]).clip(0, 255)
                frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
