"""The baselines' losses against plain loops over their formulas."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
import torch

from crosslens.training.methods.clip4cmr import prototype_loss
from crosslens.training.methods.dsph import dsph_losses
from crosslens.training.methods.dssm import dssm_loss
from crosslens.training.methods.mrl import multimodal_contrastive_loss, robust_clustering_loss
from crosslens.training.methods.prdh import decorrelation_loss
from crosslens.training.methods.scm_hashing import sequential_projections
from crosslens.training.methods.seph import semantics_loss
from crosslens.training.methods.ucch import contrastive_hashing_loss, ranking_loss
from crosslens.training.nn.layers import unit

N = 8
F, G, CENTRES = unit(torch.randn(3, N, 5, generator=torch.Generator().manual_seed(0)))
CENTRES = CENTRES[:4]
CLASSES = torch.arange(N) % 4
ONE_HOT = torch.eye(4)[CLASSES]
SEVERAL = torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 1, 0]]).repeat(2, 1)
PAIRS = list(itertools.product(range(N), repeat=2))


def near(values):
    return pytest.approx(np.mean([float(value) for value in values]), rel=1e-4)


def surprise(scores, right):
    return -math.log(math.exp(scores[right]) / sum(map(math.exp, scores)))


def test_clip4cmr():
    each = (surprise([-3 * (x - c).square().sum() for c in CENTRES], k) for x, k in zip(F, CLASSES, strict=True))
    assert prototype_loss(F, CENTRES, ONE_HOT, scale=3).item() == near(each)


def test_mrl():
    each = (math.log(1 - math.exp(-surprise(CENTRES @ x, k))) for x, k in zip(F, CLASSES, strict=True))
    assert robust_clustering_loss(F @ CENTRES.T, ONE_HOT).item() == near(each)
    both = [*F, *G]
    rivals = [
        [z @ both[(i + N) % (2 * N)]] + [z @ both[j] for j in range(2 * N) if j % N != i % N]
        for i, z in enumerate(both)
    ]
    assert multimodal_contrastive_loss(F, G, temperature=0.5).item() == near(
        2 * surprise([2 * s for s in own], 0) for own in rivals
    )


def test_dsph():
    losses = dsph_losses(3 * F, G, 2 * CENTRES, SEVERAL, threshold=0.1, alpha=0.8)
    cells = [(x[i] @ CENTRES[k], SEVERAL[i, k]) for x in (F, G) for i in range(N) for k in range(4)]
    own, others = [1 - cos for cos, has in cells if has], [max(cos - 0.1, 0) for cos, has in cells if not has]
    assert losses["proxies"].item() == near([2 * (sum(own) / len(own) + sum(others) / len(others))])
    unrelated = [
        (i, j) for i, j in PAIRS if min(SEVERAL[i].sum(), SEVERAL[j].sum()) > 1 and not SEVERAL[i] @ SEVERAL[j]
    ]
    each = (3 * 0.8 * max(a[i] @ b[j] - 0.1, 0) for a, b in ((F, F), (G, G), (F, G)) for i, j in unrelated)
    assert losses["pairs"].item() == near(each)


def test_ucch():
    keys = torch.cat([G, CENTRES]).sign()
    each = (surprise(keys @ h / (0.9 * 5**0.5), i) for i, h in enumerate(F))
    assert contrastive_hashing_loss(F, keys, temperature=0.9).item() == near(each)
    scores = F @ G.T
    each = (surprise([s if s >= row[i] - 0.2 else s - 1 for s in row], i) + 0.2 for i, row in enumerate(scores))
    assert ranking_loss(scores, margin=0.2, shift=1).item() == near(each)


def test_prdh_and_dssm():
    covariances = np.cov(F.numpy().T, bias=True)
    assert decorrelation_loss(F).item() == near(covariances[i, j] ** 2 * (i != j) for i in range(5) for j in range(5))
    assert dssm_loss(F, gamma=10).item() == near(surprise(10 * row, 0) for row in F)


def test_seph():
    pairs = [(i, j) for i, j in PAIRS if i != j]
    p = np.array([unit(SEVERAL[i]) @ unit(SEVERAL[j]) for i, j in pairs])
    q = np.array([1 / (1 + (F[i] - F[j]).square().sum() / 4) for i, j in pairs])
    assert semantics_loss(F, SEVERAL).item() == near([-(p / p.sum()) @ np.log(q / q.sum())])


def test_scm_hashing_solves_each_bits_eigenproblem():
    torch.manual_seed(0)
    labels = torch.eye(4)[torch.arange(40) % 4]
    x, y = (side - side.mean(dim=0) for side in (labels @ torch.randn(2, 4, 6) + torch.randn(2, 40, 6)))
    found, _ = sequential_projections(x, y, labels, bits=3, ridge=1e-6)
    x, y, left_over = x.numpy(), y.numpy(), 3 * (2 * labels @ labels.T - 1).numpy()
    for bit in range(3):
        between = x.T @ left_over @ y
        of_x = scipy.linalg.eigh(between @ np.linalg.solve(y.T @ y, between.T), x.T @ x)[1][:, -1]
        of_y = np.linalg.solve(y.T @ y, between.T @ of_x)
        assert abs(np.corrcoef(x @ of_x, x @ found[:, bit].numpy())[0, 1]) > 0.999
        left_over -= np.outer(np.sign(x @ of_x), np.sign(y @ of_y))
