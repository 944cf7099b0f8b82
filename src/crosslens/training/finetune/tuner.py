"""Trains an encoder's last blocks together with a method.

The method is first fitted to the frozen vectors, so that its random weights do not wreck the encoder's. Then both
train, with a penalty on how far each vector has moved, for a few epochs at a falling rate. The caller then
fits the method afresh to the tuned vectors, which did better on validation data than keeping the joint one.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crosslens.encoders.base import Encoder, Side
from crosslens.encoders.framing import Pixels
from crosslens.errors import ModelError
from crosslens.evaluation.dataset import Dataset, label_prompts, label_vectors
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.served import MEASURES
from crosslens.models.pipeline import Pipeline
from crosslens.progress import Progress
from crosslens.records import Mask
from crosslens.training import tasks
from crosslens.training.data.pairs import CaptionSampler, tensor
from crosslens.training.finetune.activations import Inputs, LastBlocks
from crosslens.training.finetune.end_to_end import EndToEnd, LiveVectors
from crosslens.training.loop import Fit, fit
from crosslens.training.methods import method_spec
from crosslens.training.settings import EVERY_BLOCK, Finetuning
from crosslens.training.validator import Validator


def has_text_cnn(data: Dataset, encoder: Callable[[], Encoder]) -> bool:
    """Say whether the text side has random weights, and so trains even without `--finetune`."""
    return not data.aligned and data.caption_texts is not None and encoder().untrained_text


def tuning_method(name: str, source: str) -> str:
    """Name the method whose loss trains the encoder: `name` if it is `end_to_end`, or else a default."""
    if name != "auto" and method_spec(name).method.end_to_end:
        return name
    return "dscmr" if source == "labels" else "residual"


class Tuner:
    """Tunes `encoder` on the training rows of `data`. Activations and checkpoints go into `workspace`."""

    def __init__(
        self, encoder: Encoder, data: Dataset, finetuning: Finetuning, workspace: Path, progress: Progress
    ) -> None:
        self.encoder = encoder
        self.data = data
        self.finetuning = finetuning
        self._workspace = workspace
        self._progress = progress
        self._texts = [] if data.caption_texts is None else [*data.caption_texts, *label_prompts(data.label_names)]
        self._has_cnn = has_text_cnn(data, lambda: encoder)
        self.blocks: dict[Side, LastBlocks] = {}
        if finetuning.finetune and data.pixels and (tower := encoder.tower("image")):
            file = self._file(finetuning.finetune, data.images)
            self.blocks["image"] = LastBlocks(tower, finetuning.finetune, self._pixels, len(data), file, progress)
        count = finetuning.finetune if finetuning.finetune_text else 0
        if self._has_cnn:
            count = EVERY_BLOCK
        if count and self._texts and (tower := encoder.tower("text")):
            file = self._file(count, self._texts)
            self.blocks["text"] = LastBlocks(tower, count, self._text_inputs(), len(self._texts), file, progress)
        if not self.blocks:
            raise ModelError("There is no network here to fine-tune. Leave out --finetune.")

    def _file(self, *identity: object) -> Path:
        digest = hashlib.sha256()
        for part in (self.encoder.spec, *identity):
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else ascii(part).encode())
        return self._workspace / digest.hexdigest()[:16]

    def _pixels(self, rows: list[int]) -> Pixels:
        assert self.data.pixels
        return np.stack([self.data.pixels(int(self.data.keys[row])) for row in rows])

    def _text_inputs(self) -> Inputs:
        """Token rows are padded to one length, so that their activations have one shape."""
        if self.encoder.text_inputs(self._texts[:1]).ndim == 2:
            return self.encoder.text_inputs(self._texts).__getitem__
        return lambda rows: self.encoder.text_inputs([self._texts[row] for row in rows])

    def tune(self, name: str, settings: dict[str, Any], source: str, seed: int) -> Fit:
        """Train under a method's loss."""
        if tuning_method(name, source) != name:
            name = tuning_method(name, source)
            settings = {}
        spec = method_spec(name)
        data = self.data
        task = tasks.from_pairs(data, source)
        fitted = partial(fit, seed=seed, progress=self._progress)
        build = partial(spec.method, task.training_data(None), spec.settings(settings))
        frozen = fitted(build, task.validator, title=f"Training {name}")
        rows = torch.tensor(np.flatnonzero(np.isin(data.keys, task.seen)))
        held_out = np.isin(data.keys, tasks.validation_task(data, source).queries.keys)

        def per_query(pipeline: Pipeline) -> Doubles:
            return tasks.validation_task(self.encoded(held_out), source).per_item(pipeline, MEASURES[source])

        return fitted(
            lambda: EndToEnd(frozen.method, {side: self._live(side, rows) for side in self.blocks}, self.finetuning),
            Validator(per_query),
            title="Fine-tuning",
            checkpoint=self._file(
                name, settings, self.finetuning, seed, self._texts, data.images, data.labels, data.splits
            ),
        )

    def _live(self, side: Side, rows: Tensor) -> LiveVectors:
        """A row's text is one of its captions, drawn afresh each time, or else the name of one of its labels."""
        data = self.data
        blocks = self.blocks[side]
        if side == "image":
            return LiveVectors(
                blocks, rows.__getitem__, tensor(data.images), self.finetuning.patch_share, pretrained=True
            )
        sample_captions = CaptionSampler(data)
        labels = torch.tensor(data.labels, dtype=torch.float32)

        def sample_texts(batch: Tensor) -> Tensor:
            drawn, uncaptioned = sample_captions(rows[batch])
            if uncaptioned.any():
                drawn[uncaptioned] = len(data.captions) + torch.multinomial(labels[rows[batch][uncaptioned]], 1)[:, 0]
            return drawn

        names = [blocks.vectors(np.arange(len(data.captions), len(self._texts)))] if data.label_names else []
        return LiveVectors(
            blocks, sample_texts, tensor(np.concatenate([data.captions, *names])), 1.0, pretrained=not self._has_cnn
        )

    def encoded(self, chosen: Mask) -> Dataset:
        """Return some rows of the data with the vectors of the encoder as it is now."""
        data = self.data
        new: dict[str, Any] = {}
        if images := self.blocks.get("image"):
            new["images"] = images.vectors(np.flatnonzero(chosen))
        if texts := self.blocks.get("text"):
            captions = np.flatnonzero(chosen[data.owners])
            if len(captions):
                new["captions"] = texts.vectors(captions)
            if data.label_texts is not None and data.label_names:
                new["label_texts"] = label_vectors(texts.vectors(np.arange(len(data.captions), len(self._texts))))
        return replace(data.where(chosen), **new, region_words=(), region_scores=None)

    def weights(self) -> dict[Side, dict[str, Tensor]]:
        """Return what was trained."""
        return {
            side: {name: weight.detach().cpu().contiguous() for name, weight in blocks.parameters.items()}
            for side, blocks in self.blocks.items()
        }
