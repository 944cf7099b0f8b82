"""`crosslens.score`: measures anyone's embeddings, codes or score matrix. It needs no collection and no PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crosslens.encoders.base import unit
from crosslens.errors import QueryError
from crosslens.evaluation.metrics import STANDARD, Scores, measure, shared_labels
from crosslens.evaluation.retrieval import Relevance
from crosslens.records import Integers, Mask
from crosslens.search.gallery import GalleryScores, hamming_scores
from crosslens.sources.array_files import multi_hot_of

Similarity = Literal["cosine", "dot", "euclidean", "hamming"]
_MOST_BITS = 2**16 - 1


@dataclass(frozen=True)
class Evaluation:
    """Each direction's measures, and the protocol that they were taken under."""

    image_to_text: Scores
    text_to_image: Scores
    relevance: Relevance
    similarity: str
    gallery: Literal["queries", "separate"]

    def as_json(self) -> dict[str, Any]:
        """Return what `score --json` prints."""
        from importlib.metadata import version

        protocol = {"relevance": self.relevance, "similarity": self.similarity, "gallery": self.gallery}
        directions = {"image_to_text": self.image_to_text.summary(), "text_to_image": self.text_to_image.summary()}
        return protocol | {"version": version("crosslens")} | directions


class _Side(NamedTuple):
    """Images or texts. `items` gives each row's image."""

    vectors: NDArray[Any]
    items: Integers
    labels: Mask | None


def score(
    images: ArrayLike,
    texts: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    owners: ArrayLike | None = None,
    gallery_images: ArrayLike | None = None,
    gallery_texts: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
    similarity: Similarity | None = None,
    measures: Sequence[str] = STANDARD,
) -> Evaluation:
    """Have images rank texts, and texts rank images.

    Args:
        images: A vector or a code for each image.
        texts: The same for each text. If there are n for each image, an image's texts follow each other.
        labels: Each image's class, or a row of flags. Without them, only an image's own texts are relevant to it.
        owners: Each text's image, counted from 0, where images have different numbers of texts.
        gallery_images: What the texts rank, in place of `images`. A gallery has all three parts.
        gallery_texts: What the images rank, in place of `texts`.
        gallery_labels: The labels of the gallery's images.
        similarity: By default `hamming` if all values are 0 and 1 or ±1, and else `cosine`. `hamming` takes signs.
        measures: Names such as `map` or `precision@100`.
    """
    gallery_parts = [part is not None for part in (gallery_images, gallery_texts, gallery_labels)]
    if any(gallery_parts) and not (all(gallery_parts) and labels is not None):
        raise QueryError("A separate gallery needs its images, texts and labels, and the queries need labels too.")
    flags, gallery_flags = _flags(labels, gallery_labels)
    queries = _sides(_matrix("images", images), _matrix("texts", texts), flags, owners)
    gallery = queries
    if gallery_images is not None and gallery_texts is not None:
        parts = _matrix("gallery's images", gallery_images), _matrix("gallery's texts", gallery_texts)
        gallery = _sides(*parts, gallery_flags, None)
    every = [side.vectors for side in (*queries, *gallery)]
    if len(widths := {vectors.shape[1] for vectors in every}) > 1:
        raise QueryError(f"The vectors have {min(widths):,} and {max(widths):,} numbers. Rows must be of one width.")
    similarity = similarity or ("hamming" if all(map(_is_binary, every)) else "cosine")
    compare = _comparison(similarity, every)

    def measured(asking: _Side, ranked: _Side) -> Scores:
        return _measured(compare(asking.vectors, ranked.vectors), asking, ranked, measures)

    return Evaluation(
        image_to_text=measured(queries[0], gallery[1]),
        text_to_image=measured(queries[1], gallery[0]),
        relevance="pair" if labels is None else "label",
        similarity=similarity,
        gallery="queries" if gallery is queries else "separate",
    )


def score_matrix(
    scores: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    owners: ArrayLike | None = None,
    text_labels: ArrayLike | None = None,
    distances: bool = False,
    measures: Sequence[str] = STANDARD,
) -> Evaluation:
    """Do as `score` does, for a matrix with a row for each image and a column for each text.

    `text_labels` are for texts that are not those images' own. With `distances`, lower is better.
    """
    matrix = _matrix("scores", scores).astype(np.float32) * (-1 if distances else 1)
    if text_labels is not None and labels is None:
        raise QueryError("The texts have labels, so the images need them too.")
    flags, text_flags = _flags(labels, text_labels)
    if text_flags is None:
        images, texts = _sides(matrix, matrix.T, flags, owners)
    else:
        (images, _), (texts, _) = (
            _sides(one, one, own, None) for one, own in ((matrix, flags), (matrix.T, text_flags))
        )
    return Evaluation(
        image_to_text=_measured(GalleryScores(matrix.__getitem__), images, texts, measures),
        text_to_image=_measured(GalleryScores(matrix.T.__getitem__), texts, images, measures),
        relevance="pair" if labels is None else "label",
        similarity="distances" if distances else "scores",
        gallery="queries" if text_labels is None else "separate",
    )


def _matrix(name: str, given: ArrayLike) -> NDArray[Any]:
    matrix = np.asarray(given)
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "biuf":
        raise QueryError(f"The {name} are {matrix.dtype} shaped {matrix.shape}. Give a row of numbers for each.")
    if len(bad_rows := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise QueryError(f"The {name} have NaN or infinite values, first in row {bad_rows[0] + 1}.")
    return matrix


def _flags(labels: ArrayLike | None, others: ArrayLike | None) -> tuple[Mask | None, Mask | None]:
    """Convert two sets of labels together, so that their columns mean the same."""
    if labels is None:
        return None, None
    parts = [np.asarray(own) for own in (labels, others) if own is not None]
    parts = [own.ravel() if own.ndim == 2 and 1 in own.shape else own for own in parts]
    if len({own.shape[1:] for own in parts}) > 1 or parts[0].ndim not in (1, 2):
        raise QueryError("Give labels as a class for each item or as a row of flags, alike for queries and gallery.")
    if any(own.dtype.kind == "f" and np.isnan(own).any() for own in parts):
        raise QueryError("Some labels are NaN. Leave those items out.")
    flags = multi_hot_of(np.concatenate(parts))
    return flags[: len(parts[0])], None if others is None else flags[len(parts[0]) :]


def _sides(
    images: NDArray[Any], texts: NDArray[Any], labels: Mask | None, owners: ArrayLike | None
) -> tuple[_Side, _Side]:
    if labels is not None and len(labels) != len(images):
        raise QueryError(f"There are {len(images):,} rows and {len(labels):,} labels. Each row needs its labels.")
    if owners is None and len(texts) % len(images):
        raise QueryError(f"{len(texts):,} texts cannot be shared among {len(images):,} images. Give their owners.")
    of_texts = np.arange(len(texts)) // (len(texts) // len(images)) if owners is None else np.ravel(owners)
    if len(of_texts) != len(texts) or not np.isin(of_texts, np.arange(len(images))).all():
        raise QueryError(f"Each of the {len(texts):,} texts needs an owner from 0 to {len(images) - 1:,}.")
    of_texts = of_texts.astype(np.int64)
    text_labels = None if labels is None else labels[of_texts]
    return _Side(images, np.arange(len(images)), labels), _Side(texts, of_texts, text_labels)


def _is_binary(vectors: NDArray[Any]) -> bool:
    return bool(np.isin(vectors, (0, 1)).all() or np.isin(vectors, (-1, 1)).all())


def _comparison(similarity: str, every: list[NDArray[Any]]) -> Callable[[NDArray[Any], NDArray[Any]], GalleryScores]:
    if similarity not in get_args(Similarity):
        raise QueryError(f"There is no similarity {similarity!r}. Choose from {', '.join(get_args(Similarity))}.")
    if similarity == "hamming":
        if every[0].shape[1] > _MOST_BITS:
            raise QueryError(f"Codes can have up to {_MOST_BITS:,} bits.")
        if any((vectors < 0).any() for vectors in every):  # among signs, 0 counts as positive
            return lambda queries, gallery: hamming_scores(queries >= 0, gallery >= 0)
        if not all(map(_is_binary, every)):
            raise QueryError("No value is negative, so all signs agree. Give one column for each bit, unpacked.")
        return lambda queries, gallery: hamming_scores(queries > 0, gallery > 0)

    def products(queries: NDArray[Any], gallery: NDArray[Any]) -> GalleryScores:
        queries, gallery = queries.astype(np.float32), gallery.astype(np.float32)
        if similarity == "cosine":
            queries, gallery = unit(queries), unit(gallery)
        # For one query, the nearest item has the highest q·g − ‖g‖²/2.
        offsets = np.vecdot(gallery, gallery) / 2 if similarity == "euclidean" else 0
        return GalleryScores(lambda rows: queries[rows] @ gallery.T - offsets)

    return products


def _measured(scores: GalleryScores, queries: _Side, gallery: _Side, names: Sequence[str]) -> Scores:
    def own_pairs(rows: slice) -> Mask:
        return np.asarray(queries.items[rows, None] == gallery.items)

    grades: Callable[[slice], Mask] = own_pairs
    if queries.labels is not None and gallery.labels is not None:
        grades = shared_labels(queries.labels, gallery.labels)
    return measure((len(queries.items), len(gallery.items)), scores.rows, grades, names, bits=scores.bits)
