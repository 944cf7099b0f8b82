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

from crosslens.encoders.base import Encoder, Pixels, Side
from crosslens.errors import ModelError
from crosslens.evaluation.dataset import Dataset, label_prompts, label_vectors
from crosslens.evaluation.formulas import Doubles
from crosslens.models.pipeline import Pipeline
from crosslens.progress import Progress
from crosslens.records import Mask
from crosslens.training import tasks
from crosslens.training.data.pairs import CaptionDraw, tensor
from crosslens.training.finetune.activations import Inputs, LastBlocks
from crosslens.training.finetune.end_to_end import EndToEnd, LiveTable
from crosslens.training.loop import Fit, fit
from crosslens.training.method import Validator
from crosslens.training.methods import recipe
from crosslens.training.settings import EVERY_BLOCK, Finetuning


def has_text_cnn(data: Dataset, encoder: Callable[[], Encoder]) -> bool:
    """Say whether the text side has random weights, and so trains even without `--finetune`."""
    return not data.aligned and data.caption_texts is not None and encoder().untrained_text


def teacher(name: str, source: str) -> str:
    """Name the method under whose loss the encoder trains. One that is not `end_to_end` is stood in for."""
    return name if name != "auto" and recipe(name).method.end_to_end else "dscmr" if source == "labels" else "residual"


class Tuner:
    """Tunes `encoder` on the training rows of `data`. Activations and checkpoints go into `workspace`."""

    def __init__(self, encoder: Encoder, data: Dataset, plan: Finetuning, workspace: Path, progress: Progress) -> None:
        self.encoder, self.data, self.plan, self._workspace, self._progress = encoder, data, plan, workspace, progress
        self._texts = [] if data.caption_texts is None else [*data.caption_texts, *label_prompts(data.label_names)]
        self._has_cnn = has_text_cnn(data, lambda: encoder)
        self.blocks: dict[Side, LastBlocks] = {}
        if plan.finetune and data.pixels and (tower := encoder.tower("image")):
            file = self._file(plan.finetune, data.images)
            self.blocks["image"] = LastBlocks(tower, plan.finetune, self._pixels, len(data), file, progress)
        count = EVERY_BLOCK if self._has_cnn else plan.finetune * plan.finetune_text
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
        if teacher(name, source) != name:
            name, settings = teacher(name, source), {}
        entry, data = recipe(name), self.data
        lesson, fitted = tasks.from_pairs(data, source), partial(fit, seed=seed, progress=self._progress)
        frozen = fitted(
            lambda: entry.method(lesson.rows(None), entry.settings(settings)), lesson.judge, title=f"Training {name}"
        )
        rows = torch.tensor(np.flatnonzero(np.isin(data.keys, lesson.seen)))
        held_out = np.isin(data.keys, tasks.validation_task(data, source).queries.keys)

        def per_query(pipeline: Pipeline) -> Doubles:
            return tasks.validation_task(self.encoded(held_out), source).per_item(pipeline, lesson.measure)

        return fitted(
            lambda: EndToEnd(frozen.method, {side: self._live(side, rows) for side in self.blocks}, self.plan),
            Validator(per_query),
            title="Fine-tuning",
            checkpoint=self._file(name, settings, self.plan, seed, self._texts, data.images, data.labels, data.splits),
        )

    def _live(self, side: Side, rows: Tensor) -> LiveTable:
        """A row's text is one of its captions, drawn afresh each time, or else the name of one of its labels."""
        data, blocks = self.data, self.blocks[side]
        if side == "image":
            return LiveTable(blocks, rows.__getitem__, tensor(data.images), self.plan.patch_share, pretrained=True)
        draw, labels = CaptionDraw(data), torch.tensor(data.labels, dtype=torch.float32)

        def a_text(batch: Tensor) -> Tensor:
            drawn, bare = draw(rows[batch])
            if bare.any():
                drawn[bare] = len(data.captions) + torch.multinomial(labels[rows[batch][bare]], 1)[:, 0]
            return drawn

        names = [blocks.vectors(np.arange(len(data.captions), len(self._texts)))] if data.label_names else []
        return LiveTable(
            blocks, a_text, tensor(np.concatenate([data.captions, *names])), 1.0, pretrained=not self._has_cnn
        )

    def encoded(self, chosen: Mask) -> Dataset:
        """Return some rows of the data as the encoder now sees them."""
        data, new = self.data, dict[str, Any]()
        if images := self.blocks.get("image"):
            new["images"] = images.vectors(np.flatnonzero(chosen))
        if texts := self.blocks.get("text"):
            if len(theirs := np.flatnonzero(chosen[data.owners])):
                new["captions"] = texts.vectors(theirs)
            if data.label_texts is not None and data.label_names:
                new["label_texts"] = label_vectors(texts.vectors(np.arange(len(data.captions), len(self._texts))))
        return replace(data.where(chosen), **new)

    def weights(self) -> dict[Side, dict[str, Tensor]]:
        """Return what was trained."""
        return {
            side: {name: one.detach().cpu().contiguous() for name, one in blocks.parameters.items()}
            for side, blocks in self.blocks.items()
        }
