"""`score`, against a sort for each query."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

import crosslens
from crosslens.errors import QueryError

RANDOM = np.random.default_rng(0)
IMAGES, TEXTS = RANDOM.standard_normal((2, 12, 8))
CLASSES = np.arange(12) % 3


def plain_map(scores, relevant):
    return np.mean([average_precision_score(own, row) for row, own in zip(scores, relevant, strict=True)])


@given(st.integers(0, 99), st.sampled_from(["cosine", "euclidean"]), st.integers(1, 3), st.booleans())
def test_embeddings_and_their_matrix_score_as_a_sort_does(seed, similarity, each, by_labels):
    texts = np.random.default_rng(seed).standard_normal((12 * each, 8))
    owners, distances = np.arange(len(texts)) // each, cdist(IMAGES, texts, similarity)
    labels = CLASSES if by_labels else None
    relevant = CLASSES[:, None] == CLASSES[owners] if by_labels else np.arange(12)[:, None] == owners
    for result in (
        crosslens.score(IMAGES, texts, labels, similarity=similarity),
        crosslens.score(IMAGES, texts[::-1], labels, owners=owners[::-1], similarity=similarity),
        crosslens.score_matrix(distances, labels, distances=True),
    ):
        assert result.image_to_text.mean("map") == pytest.approx(plain_map(-distances, relevant))
        assert result.text_to_image.mean("map") == pytest.approx(plain_map(-distances.T, relevant.T))


def test_a_gallery_may_have_classes_that_the_queries_lack():
    classes = np.array(["b", "c", "a"])[CLASSES]
    gallery = {"gallery_images": IMAGES[2:], "gallery_texts": TEXTS[2:], "gallery_labels": classes[2:]}
    result = crosslens.score(IMAGES[:2], TEXTS[:2], classes[:2], **gallery, similarity="dot")
    scores = IMAGES[:2] @ TEXTS[2:].T
    expected = plain_map(scores, classes[:2, None] == classes[2:])
    assert result.image_to_text.mean("map") == pytest.approx(expected)
    by_matrix = crosslens.score_matrix(scores, classes[:2], text_labels=classes[2:])
    assert by_matrix.image_to_text.mean("map") == pytest.approx(expected)


def test_codes_score_alike_however_they_are_spelled():
    expected = crosslens.score_matrix(cdist(IMAGES > 0, TEXTS > 0, "hamming"), CLASSES, distances=True)
    for result in (
        crosslens.score(IMAGES > 0, TEXTS > 0, CLASSES),
        crosslens.score(np.sign(IMAGES), np.sign(TEXTS), np.eye(3)[CLASSES]),
        crosslens.score(IMAGES, TEXTS, CLASSES[:, None] + 1, similarity="hamming"),
    ):
        assert result.similarity == "hamming"
        assert result.text_to_image.mean("map") == pytest.approx(expected.text_to_image.mean("map"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"texts": TEXTS[:, :5]}, "one width"),
        ({"texts": TEXTS[:11]}, "owners"),
        ({"owners": np.arange(1, 13)}, "from 0 to 11"),
        ({"labels": CLASSES[:5]}, "5 labels"),
        ({"images": IMAGES * np.nan}, "NaN"),
        ({"gallery_images": IMAGES}, "separate gallery"),
        ({"images": abs(IMAGES), "texts": abs(TEXTS), "similarity": "hamming"}, "unpacked"),
    ],
)
def test_what_does_not_fit_is_refused(changes, message):
    with pytest.raises(QueryError, match=message):
        crosslens.score(**{"images": IMAGES, "texts": TEXTS} | changes)


def test_the_command_needs_no_training_library(cli, tmp_path):
    np.savez(file := tmp_path / "run.npz", a=IMAGES, b=TEXTS)
    arguments = ["score", "--images", f"{file}:a", "--texts", f"{file}:b"]
    assert cli(*arguments, "--json") == crosslens.score(IMAGES, TEXTS).as_json()
    assert "It has a, b" in cli("score", "--scores", file, ok=False).output
    hidden = "import sys; sys.modules.update(torch=None, h5py=None); from crosslens.cli import main; main()"
    run = subprocess.run([sys.executable, "-c", hidden, *arguments], capture_output=True, text=True)
    assert "relevance: pair" in run.stdout, run.stderr
