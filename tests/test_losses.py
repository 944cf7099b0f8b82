"""Each loss and forward pass against a plain loop over its formula."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from sklearn.cross_decomposition import CCA
from sklearn.kernel_ridge import KernelRidge as PeerKernelRidge

from crosslens.errors import ModelError
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.metrics import measure
from crosslens.training.data.pairs import Pairs
from crosslens.training.data.quadruplets import draw_quadruplets
from crosslens.training.methods import METHODS
from crosslens.training.methods.adapter import click_softmax_loss
from crosslens.training.methods.cca import canonical
from crosslens.training.methods.dscmr import least_squares
from crosslens.training.methods.hashing import TxtNet
from crosslens.training.methods.label_codes import soft_average_precision
from crosslens.training.nn.attention import Attention
from crosslens.training.nn.kernel_ridge import KernelRidge
from crosslens.training.nn.layers import Principal, unit

N = 12
ROWS = torch.arange(N)
PAIRS = list(itertools.product(range(N), repeat=2))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def build(name, classes=6, **settings):
    random = np.random.default_rng(0)
    labels = np.eye(classes, dtype=bool)[np.arange(N) % classes]
    labels[[0, 6], : classes // 3] = True  # two rows share two labels, so S must be cut to 1
    images, texts = random.standard_normal((2, N, 10), np.float32)
    data = Dataset(
        keys=np.arange(N),
        images=images,
        labels=labels,
        splits=np.full(N, "train"),
        captions=texts,
        owners=np.arange(N),
        label_names="abcdef",
        aligned=True,
    )
    return METHODS[name].method(Pairs(data), METHODS[name].settings(settings)).eval()


def same(method, i, j):
    return float((method.data.labels[i] * method.data.labels[j]).any())


def cos(a, b):
    return a @ b / (a.norm() * b.norm())


def norm(difference, frobenius):
    return difference.norm() / N if frobenius else sum(row.norm() for row in difference) / N


def assert_losses(found, **expected):
    assert {name: loss.item() for name, loss in found.items()} == pytest.approx(
        {name: float(torch.as_tensor(loss).detach()) for name, loss in expected.items()}, rel=1e-3
    )


@pytest.mark.parametrize("frobenius", [False, True])
def test_dscmr(frobenius):
    method = build("dscmr", frobenius=frobenius, hidden=16, width=8)
    y = method.data.labels
    u, v = method.shared(method.image_tower(method.data.images)), method.shared(method.text_tower(method.data.texts))
    thetas = [(cos(a[i], b[j]) / 2, same(method, i, j)) for a, b in ((u, v), (u, u), (v, v)) for i, j in PAIRS]
    assert_losses(
        method.losses(ROWS),
        J1=norm(method.classifier(u) - y, frobenius) + norm(method.classifier(v) - y, frobenius),
        J2=1e-3 * sum(torch.log(1 + theta.exp()) - s * theta for theta, s in thetas) / N**2,
        J3=0.1 * norm(u - v, frobenius),
    )


def test_dscmr_closed_form_and_ablations():
    u, v, y = torch.randn(3, N, 30)
    expected = torch.linalg.inv(u.T @ u + v.T @ v + torch.eye(30)) @ (u + v).T @ y
    assert torch.allclose(least_squares(torch.cat([u, v]), y.repeat(2, 1)), expected, atol=1e-4)
    for name, kept in {"dscmr1": "J2 J3", "dscmr2": "J1 J3", "dscmr3": "J1 J2", "dscmr4": "J1"}.items():
        assert [term for term, loss in build(name, closed_form=True).losses(ROWS).items() if loss] == kept.split()


@pytest.mark.parametrize("extra_layer", [False, True])
def test_relation_equals_a_network_on_the_concatenation(extra_layer):
    method = build("relation", extra_layer=extra_layer, frobenius=True, relation_weight=1)
    y, f, g = method.data.labels, method.image_tower(method.data.images), method.text_tower(method.data.texts)
    joined = torch.cat([method.image_half.weight, method.text_half.weight], dim=1)
    scores = {
        (i, j): method.head(joined @ torch.cat([f[i], g[j]]) + method.image_half.bias).sigmoid() for i, j in PAIRS
    }
    assert_losses(
        method.losses(ROWS),
        L1=norm(method.image_classifier(f) - y, True) + norm(method.text_classifier(g) - y, True),
        L2=0.1 * norm(f - g, True),
        L3=sum((score - same(method, *pair)) ** 2 for pair, score in scores.items()) / N**2,
    )


@pytest.mark.parametrize(("name", "second"), [("qdcmh", 1), ("triplet", 0)])
def test_qdcmh(name, second):
    method = build(name, bits=8, margin=1, second_margin=0.5, beta=2, gamma=0.2, dropout=0)
    f, g = method.image(method.data.images), method.text(method.data.texts)

    def d(a, b):
        return ((a - b) ** 2).sum()

    def hinges(x, z, quadruplets):
        terms = [
            max(0, d(x[q], z[p]) - d(x[q], z[n1]) + 8) + second * max(0, d(x[q], z[p]) - d(z[n1], z[n2]) + 4)
            for q, p, n1, n2 in quadruplets
            if q >= 0
        ]
        return sum(terms) / len(terms)

    b = torch.where(f + g >= 0, 1, -1)
    losses = method.losses(ROWS)
    assert_losses(
        losses,
        J_IT=hinges(f, g, method.quadruplets["image"]),
        J_TI=2 * hinges(g, f, method.quadruplets["text"]),
        quantisation=0.2 * (d(b, f) + d(b, g)) / (2 * N * 8),
    )
    sum(losses.values()).backward()
    assert all(parameter.grad is not None for parameter in method.image.parameters())
    assert all(parameter.grad is None for parameter in method.text.parameters())


def test_quadruplets_are_valid_and_positives_uniform_on_multi_label_data():
    labels = torch.tensor(
        [
            [1, 1, 0, 0, 0],
            [1, 1, 0, 0, 0],
            [1, 0, 0, 0, 0],
            [0, 1, 1, 0, 0],
            [0, 0, 1, 0, 0],
            [0, 0, 0, 1, 1],
            [0, 0, 0, 0, 1],
            [1, 1, 1, 1, 1],
        ]
    ).float()
    shares, mates = labels @ labels.T > 0, Counter()
    for _ in range(400):
        drawn = draw_quadruplets(labels)
        assert drawn[7].tolist() == [-1] * 4
        for q, p, n1, n2 in drawn[drawn[:, 0] >= 0]:
            assert q != p and shares[q, p] and not (shares[q, n1] or shares[q, n2] or shares[n1, n2])
        mates[drawn[0, 1].item()] += 1
    assert set(mates) == {1, 2, 3, 7}
    assert all(70 < count < 130 for count in mates.values())


def test_two_classes_have_no_quadruplet():
    with pytest.raises(ModelError, match="three classes"):
        build("qdcmh", classes=2)


def test_dcmh():
    method = build("dcmh", bits=16, eta=1, gamma=1)
    f, g = method.image(method.data.images), method.text(method.data.texts)
    b = torch.where(f + g >= 0, 1, -1)
    assert_losses(
        method.losses(ROWS),
        pairs=sum(torch.log(1 + torch.exp(f[i] @ g[j] / 2)) - same(method, i, j) * f[i] @ g[j] / 2 for i, j in PAIRS)
        / N**2,
        quantisation=((b - f).norm() ** 2 + (b - g).norm() ** 2) / N**2,
        balance=(sum(f).norm() ** 2 + sum(g).norm() ** 2) / N**2,
    )


def test_residual_starts_at_zero_shot():
    method = build("residual", temperature=0.1)
    logits = [[cos(image, text) / 0.1 for text in method.data.texts] for image in method.data.images]
    captions = sum(math.log(sum(math.exp(logit) for logit in logits[i])) - logits[i][i] for i in range(N)) / N
    images = sum(math.log(sum(math.exp(row[i]) for row in logits)) - logits[i][i] for i in range(N)) / N
    assert_losses(method.losses(ROWS), captions=captions, images=images)


def test_txtnet():
    net, bag = TxtNet(53, 8), (torch.rand(53) < 0.3).float()
    scales = [bag]
    for window in (5, 10, 15, 30, 50):
        means = [bag[start : start + window].mean() for start in range(0, 54 - window, window)]
        scales.append(torch.tensor(np.interp((np.arange(53) + 0.5) * len(means) / 53 - 0.5, range(len(means)), means)))
    x = torch.cat(scales).float()
    for layer in net.layers[:2]:
        x = layer(x).relu()
        x = torch.stack([x[j] / (2 + 1e-4 * x[max(j - 2, 0) : j + 3].square().sum()) ** 0.75 for j in range(len(x))])
    assert torch.allclose(net(bag[None])[0], net.layers[2](x).tanh(), atol=1e-6)


def test_cca_against_scikit_learn():
    x = torch.randn(300, 5)
    y = x[:, :4] * torch.tensor([3, 1, 0.5, 0.1]) + torch.randn(300, 4)
    theirs = CCA(3, max_iter=2000, tol=1e-10).fit_transform(x.numpy(), y.numpy())
    correlations, first, second = canonical(x, y, 1e-9)
    for k in range(3):
        assert correlations[k] == pytest.approx(np.corrcoef(theirs[0][:, k], theirs[1][:, k])[0, 1], abs=1e-4)
        assert correlations[k] == pytest.approx(np.corrcoef(x @ first[:, k], y @ second[:, k])[0, 1], abs=1e-4)


def test_kernel_ridge_against_scikit_learn():
    x, y, new = torch.randn(60, 8), torch.randn(60, 3), torch.randn(5, 8)
    expected = (
        PeerKernelRidge(alpha=0.3, kernel="rbf", gamma=0.75).fit(unit(x - x.mean(0)), y).predict(unit(new - x.mean(0)))
    )
    assert np.allclose(KernelRidge(x, y, sharpness=1.5, ridge=0.3)(new), expected, atol=2e-3)


def test_soft_average_precision_follows_the_real_one_on_codes():
    queries, gallery = torch.randn(20, 16).sign(), torch.randn(3000, 16).sign()
    relevant = queries @ gallery.T + 4 * torch.randn(20, 3000) > 4
    exact = measure(
        (20, 3000), lambda rows: (queries @ gallery.T).numpy()[rows], lambda rows: relevant.numpy()[rows], ["map"]
    )
    assert soft_average_precision(queries, gallery, relevant.float()).numpy() == pytest.approx(
        exact.per_query["map"], abs=0.01
    )


def test_click_softmax():
    logits, clicks, exposure = torch.tensor([[[1.0, 0, 2]], [[3, 1, 0]], [[2, 4, 0]]])
    weights = [2 * math.e, 4, 0.5 * 3 * math.e**2]
    expected = -(3 * math.log(weights[0] / sum(weights)) + math.log(weights[1] / sum(weights))) / 4
    assert click_softmax_loss(logits, clicks, exposure, 0.5).item() == pytest.approx(expected)


def test_amc_attention():
    texts, images, regions, keywords = torch.randn(3, 7), torch.randn(4, 6), torch.randn(4, 9, 6), torch.randn(4, 16, 7)
    counts = [16, 3, 1, 0]
    for row, count in enumerate(counts):
        keywords[row, count:] = 0
    net = Attention(images, texts, keywords[0], 5, 9, 16)
    queries, items = net.query_state(texts), net.item_state(images, regions, keywords)
    (v, _), (k, _) = net.pixels(queries, items, attend=True), net.words(queries, items, attend=True)
    x, shares = net.mix(queries, [v, k], torch.stack([torch.ones(4), net.has_words(items)], dim=1))
    for (i, q), j in itertools.product(enumerate(net.queries(texts)), range(4)):
        cells, words = net.w_v(net.images(regions[j])), net.w_kl(net.keywords(keywords[j, : counts[j]]))
        sides = [(cells @ net.w_qs(q).relu()).softmax(0) @ cells / 9]
        if counts[j]:
            sides.append((net.w_l(net.w_ql(q)) @ words.T).softmax(0) @ words)
        weights = torch.stack([cos(net.w_intent(q).relu(), side) for side in sides]).softmax(0)
        expected = cos(net.w_qm(q).relu(), sum(weight * side for weight, side in zip(weights, sides, strict=True)))
        assert net.cosine(queries, x)[i, j].item() == pytest.approx(expected.item(), abs=1e-4)
    assert ((shares[:, :3] > 0.119) & (shares[:, :3] < 0.881)).all()
    assert shares[:, 3].tolist() == [[1, 0]] * 3


def test_a_words_direction_gives_its_z_scores():
    rows, queries = torch.randn(200, 12) * torch.rand(12) + 3, torch.randn(4, 12)
    principal, products = Principal(rows), queries @ rows.T
    expected = (products - products.mean(dim=1, keepdim=True)) / products.std(dim=1, keepdim=True, correction=0)
    assert torch.allclose(principal.z_direction(queries) @ principal(rows).T, expected, atol=1e-2)


def test_every_dimension_of_a_wide_amc_gets_a_gradient():
    texts, images, regions, keywords = (
        torch.randn(30, 7),
        torch.randn(30, 7),
        torch.randn(30, 9, 7),
        torch.randn(30, 4, 7),
    )
    net = Attention(images, texts, texts, 40, 9, 4)
    net.start_from_zero_shot(aligned=True, attends=False)
    queries = net.query_state(texts)
    pixels, _ = net.pixels(queries, net.item_state(images, regions, keywords), attend=False)
    net.cosine(queries, pixels).diag().sum().backward()
    assert net.w_qm.weight.grad.any(dim=1).all()
    assert net.w_v.weight.grad.any(dim=1).all()


def test_relation_takes_embeddings_of_unequal_width():
    method = build("relation", image_width=12, text_width=5, extra_layer=True)
    f, g = method.image_tower(method.data.images), method.text_tower(method.data.texts)
    assert (f.shape[1], g.shape[1], method.image_half.out_features) == (12, 5, 17)
    assert method.losses(ROWS)["L2"].item() == pytest.approx(0.1 * norm(f[:, :5] - g, True).item(), rel=1e-3)
