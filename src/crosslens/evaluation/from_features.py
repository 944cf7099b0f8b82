"""Feature files as a data set. Any raw images and captions in them are encoded first."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from crosslens.encoders.base import Encoder
from crosslens.encoders.framing import Pixels
from crosslens.errors import ImageError, SourceError
from crosslens.evaluation.dataset import Dataset
from crosslens.ingest.streaming import in_commits
from crosslens.media.decode import decode
from crosslens.progress import Progress
from crosslens.records import Floats
from crosslens.sources.features import Features


def dataset_from_features(
    features: Features, folder: Path, encoder: Callable[[], Encoder], progress: Progress
) -> Dataset:
    """Rows whose split is not given get an empty one. Any paths of images are looked for under `folder`."""
    count = len(features.labels)
    has_captions = isinstance(features.texts, list)
    has_pictures = isinstance(features.images, list) or features.images.ndim > 2

    def pixels(row: int) -> Pixels:
        return encoder().preprocess(_picture(features.images[row], folder, encoder()))

    def encode_images(rows: list[int]) -> Floats:
        return encoder().encode_pixels(list(map(pixels, rows)))

    image_vectors = features.images
    if has_pictures:
        image_vectors = _in_batches(encode_images, range(count), "Encoding images", progress)
    text_vectors = features.texts
    owners = np.arange(count)
    captions = []
    if has_captions:
        captions = [text for own in features.texts for text in own]
        text_vectors = _in_batches(encoder().encode_texts, captions, "Encoding captions", progress)
        owners = np.repeat(owners, [len(own) for own in features.texts])
    return Dataset(
        keys=np.arange(count),
        images=image_vectors,
        labels=features.labels,
        splits=np.array([split or "" for split in features.splits], "U8"),
        captions=text_vectors,
        owners=owners,
        label_names=features.label_names,
        database=features.database,
        aligned=has_pictures and has_captions and encoder().spec.aligned,
        pixels=pixels if has_pictures else None,
        caption_texts=np.array(captions, object) if has_captions else None,
        bags=has_captions and encoder().spec.counts_words,
    )


def _in_batches(encode: Callable[[Any], Floats], inputs: Any, stage: str, progress: Progress) -> Floats:
    with progress(stage, len(inputs)) as advance:
        return np.concatenate(list(in_commits(lambda batch: list(encode(batch)), inputs, 8, advance)))


def _picture(stored: Any, folder: Path, encoder: Encoder) -> Image.Image:
    if not isinstance(stored, list):
        return Image.fromarray(np.ascontiguousarray(stored.T if len(stored) == 3 else stored, np.uint8))
    # The paths are from the maker's computer, so look for their last parts under the folder.
    parts = PureWindowsPath(stored[0]).parts
    for path in (Path(stored[0]), *(folder.joinpath(*parts[-depth:]) for depth in (1, 2, 3))):
        if path.is_file():
            try:
                return decode(path, at_least=encoder.resolution).image
            except ImageError as error:
                raise SourceError(f"{path}: {error}. Replace the file.") from error
    raise SourceError(f"Cannot find {stored[0]}. Give the images' folder with --images.")
