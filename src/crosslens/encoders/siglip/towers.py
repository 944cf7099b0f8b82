"""SigLIP's two transformers as OpenVINO graphs. Tokens are shaped (batch, length, width)."""

import math

import numpy as np

from crosslens.encoders.base import grid_cells
from crosslens.encoders.runtime import ops, ov
from crosslens.encoders.siglip.checkpoint import Checkpoint, TowerName
from crosslens.encoders.siglip.clusters import smoothing
from crosslens.encoders.siglip.layers import Affine, FloatLayers, Node
from crosslens.records import Floats, Mask


class _TowerBuilder:
    def __init__(self, checkpoint: Checkpoint, name: TowerName, layers: FloatLayers) -> None:
        self.checkpoint = checkpoint
        self.name = name
        self.layers = layers
        self.shape = checkpoint.shape(name)

    def tensor(self, name: str) -> Floats:
        return self.checkpoint[f"{self.name}_model.{name}"]

    def layer(self, name: str) -> Affine:
        return Affine(name, self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))

    def after_norm(self, norm: str, layer: Affine) -> Affine:
        """Fold a layer norm's scale and shift into the layer that follows it."""
        norm_layer = self.layer(norm)
        return Affine(layer.name, layer.weight * norm_layer.weight, layer.bias + layer.weight @ norm_layer.bias)

    def normalise(self, x: Node) -> Node:
        return ops.mvn(x, np.array([-1]), True, self.shape.epsilon, "inside_sqrt")

    def attention(self, x: Node, block: str, *, last_only: bool) -> Node:
        width, heads = self.shape.width, self.shape.heads
        parts = [self.layer(f"{block}.self_attn.{part}_proj") for part in "qkv"]
        attention_scale = math.sqrt(heads / width)
        parts[0] = Affine("", parts[0].weight * attention_scale, parts[0].bias * attention_scale)
        qkv = Affine(
            f"{block}.self_attn.qkv",
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.bias for part in parts]),
        )
        projected = self.layers.affine(self.normalise(x), self.after_norm(f"{block}.layer_norm1", qkv))
        query, key, value = ops.split(projected, 2, 3).outputs()
        if last_only:
            query = _last_token(query)
        query, key, value = (
            ops.transpose(ops.reshape(part, [0, 0, heads, width // heads], True), [0, 2, 1, 3])
            for part in (query, key, value)
        )
        attention = ops.softmax(ops.matmul(query, key, False, True), 3)
        attended = ops.matmul(attention, value, False, False)
        merged = ops.reshape(ops.transpose(attended, [0, 2, 1, 3]), [0, 0, width], True)
        return self.layers.affine(merged, self.layer(f"{block}.self_attn.out_proj"))

    def add_mlp(self, x: Node, name: str, norm: str, layers: FloatLayers) -> Node:
        up = self.after_norm(norm, self.layer(f"{name}.fc1"))
        down = self.layer(f"{name}.fc2")
        return ops.add(x, layers.mlp(self.normalise(x), up, down))

    def blocks(self, x: Node, *, last_token_only: bool = False) -> Node:
        for number in range(self.shape.depth):
            block = f"encoder.layers.{number}"
            last_only = last_token_only and number == self.shape.depth - 1
            attended = self.attention(x, block, last_only=last_only)
            residual = _last_token(x) if last_only else x
            x = ops.add(residual, attended)
            x = self.add_mlp(x, f"{block}.mlp", f"{block}.layer_norm2", self.layers)
        return self.normalise(x)

    def head_projections(self) -> tuple[Affine, Affine, Affine]:
        """Return the pooling head's query, key and value layers. The last two take normalised tokens."""
        weights = np.split(self.tensor("head.attention.in_proj_weight"), 3)
        biases = np.split(self.tensor("head.attention.in_proj_bias"), 3)
        query, key, value = (Affine("", weight, bias) for weight, bias in zip(weights, biases, strict=True))
        return query, self.after_norm("post_layernorm", key), self.after_norm("post_layernorm", value)

    def pool(self, tokens: Node, views: Mask) -> Node:
        """Attend with the one learned probe, once for each view, which is a mask over the tokens.

        The probe is constant, so it folds into the key weights; and values are linear, so tokens are
        averaged first and projected afterwards. Neither projection then runs on every token.
        """
        width, heads = self.shape.width, self.shape.heads
        query, key, value = self.head_projections()
        probe = (query.weight @ self.tensor("head.probe").ravel() + query.bias) / math.sqrt(width / heads)
        probe_keys = (probe[:, None] * key.weight).reshape(heads, -1, width).sum(axis=1)
        logits = ops.unsqueeze(ops.transpose(ops.matmul(tokens, probe_keys, False, True), [0, 2, 1]), 2)
        view_mask = np.where(views, 0, -1e4).astype(np.float32)
        attention = ops.softmax(ops.add(logits, view_mask), 3)
        attention = ops.reshape(attention, [0, heads * len(views), views.shape[1]], True)
        averages = ops.matmul(attention, tokens, False, False)
        averages = ops.reshape(averages, [0, heads, len(views), width], True)
        values = ops.matmul(averages, value.weight.reshape(heads, -1, width), False, True)
        merged = ops.add(ops.reshape(ops.transpose(values, [0, 2, 1, 3]), [0, len(views), width], True), value.bias)
        x = FloatLayers().affine(merged, self.layer("head.attention.out_proj"))
        return self.add_mlp(x, "head.mlp", "head.layernorm", FloatLayers())


def _last_token(x: Node) -> Node:
    return ops.gather(x, np.array([-1]), np.array(1))


def vision_tower(checkpoint: Checkpoint, layers: FloatLayers, *, resolution: int, grid: bool = False) -> ov.Model:
    """Build the graph from RGB bytes, shaped (batch, height, width, 3), to vectors and last tokens.

    Those are shaped (batch, view, width) and (batch, patch, width).
    """
    tower = _TowerBuilder(checkpoint, "vision", layers)
    patch = checkpoint.patch_size
    per_row = resolution // patch
    pixels = ops.parameter([-1, per_row * patch, per_row * patch, 3], np.uint8)
    squares = ops.transpose(ops.reshape(pixels, [0, per_row, patch, per_row, patch * 3], True), [0, 1, 3, 2, 4])
    patches = ops.reshape(squares, [0, per_row * per_row, patch * patch * 3], True)
    embedding = tower.layer("embeddings.patch_embedding")
    # Patches arrive as bytes, and the scaling to [-1, 1] is part of the weights.
    weight = embedding.weight.transpose(0, 2, 3, 1).reshape(tower.shape.width, -1)
    centred = ops.subtract(ops.convert(patches, "f32"), np.float32(127.5))
    x = FloatLayers().affine(centred, Affine("", weight / 127.5, embedding.bias))
    x = ops.add(x, tower.tensor("embeddings.position_embedding.weight")[checkpoint.positions(per_row)])
    whole = np.ones((1, per_row * per_row), bool)
    views = np.concatenate([whole, grid_cells(per_row)]) if grid else whole
    tokens = tower.blocks(x)
    return ov.Model([tower.pool(tokens, views), tokens], [pixels])


def token_distances(checkpoint: Checkpoint, per_row: int) -> ov.Model:
    """Build the graph from the last tokens to those mixed with their neighbours, and their squared distances."""
    tokens = ops.parameter([-1, per_row**2, checkpoint.shape("vision").width], np.float32)
    smoothed = ops.matmul(smoothing(per_row), tokens, False, False)
    squares = ops.reduce_sum(ops.multiply(smoothed, smoothed), [2], True)
    products = ops.multiply(ops.matmul(smoothed, smoothed, False, True), np.float32(2))
    distances = ops.subtract(ops.add(squares, ops.transpose(squares, [0, 2, 1])), products)
    return ov.Model([smoothed, distances], [tokens])


def single_token_attention(checkpoint: Checkpoint) -> Affine:
    """Return the pooling head's attention over just one token, which is that token's value, projected."""
    tower = _TowerBuilder(checkpoint, "vision", FloatLayers())
    _, _, value = tower.head_projections()
    out = tower.layer("head.attention.out_proj")
    return Affine("", out.weight @ value.weight, out.weight @ value.bias + out.bias)


def region_head(checkpoint: Checkpoint, basis: Floats, count: int, per_row: int) -> ov.Model:
    """Build the graph from tokens, and their shares in each of `count` regions, to the regions' unit vectors.

    It gives those as each picture's mean, and the coordinates in `basis` of each region's deviation from that.
    """
    tower = _TowerBuilder(checkpoint, "vision", FloatLayers())
    tokens = ops.parameter([-1, per_row**2, tower.shape.width], np.float32)
    shares = ops.parameter([-1, count, per_row**2], np.float32)
    x = tower.layers.affine(ops.matmul(shares, tokens, False, False), single_token_attention(checkpoint))
    x = tower.add_mlp(x, "head.mlp", "head.layernorm", tower.layers)
    vectors = ops.normalize_l2(x, np.array([2]), 1e-12, "max")
    means = ops.reduce_mean(vectors, [1], True)
    deviations = ops.matmul(ops.subtract(vectors, means), basis, False, False)
    return ov.Model([ops.squeeze(means, 1), deviations], [tokens, shares])


def text_tower(checkpoint: Checkpoint, layers: FloatLayers) -> ov.Model:
    """Build the graph from word vectors to text vectors. Only the last position is read out."""
    tower = _TowerBuilder(checkpoint, "text", layers)
    token_vectors = ops.parameter([-1, checkpoint.token_limit, tower.shape.width], np.float32)
    x = ops.add(token_vectors, tower.tensor("embeddings.position_embedding.weight"))
    x = tower.blocks(x, last_token_only=True)
    head = tower.after_norm("final_layer_norm", tower.layer("head"))
    return ov.Model([FloatLayers().affine(x, head)], [token_vectors])
