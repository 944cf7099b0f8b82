"""Trains an encoder's last blocks together with a method.

The method is first fitted to the frozen vectors, so that its random weights do not wreck the encoder's. Then both
train, with a penalty on how far each vector has moved, for a few epochs at a falling rate. The caller then
fits the method afresh to the tuned vectors, which did better on validation data than keeping the joint one.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crosslens.encoders.base import SIDES, Encoder, Side
from crosslens.errors import ModelError
from crosslens.models.pipeline import Pipeline
from crosslens.progress import Progress
from crosslens.protocols.dataset import Dataset, label_prompts, label_vectors
from crosslens.training import lessons
from crosslens.training.activations import Inputs, LastBlocks
from crosslens.training.loop import Fit, fit
from crosslens.training.method import Judge, Losses, Method
from crosslens.training.methods import recipe
from crosslens.training.pairs import CaptionDraw, Pairs
from crosslens.training.settings import EVERY_BLOCK, Finetuning

_UNTRAINED_RATE, _UNTRAINED_EPOCHS = 1e-3, 40


def has_text_cnn(data: Dataset, encoder: Callable[[], Encoder]) -> bool:
    """Say whether the text side has random weights, and so trains even without `--finetune`."""
    return not data.aligned and data.caption_texts is not None and encoder().untrained_text


def teacher(name: str, source: str) -> str:
    """Name the method under whose loss the encoder trains. One that is not `end_to_end` is stood in for."""
    return name if name != "auto" and recipe(name).method.end_to_end else "dscmr" if source == "labels" else "residual"


class _Live:
    """Stands in for a table of frozen vectors, and notes how far the rows that it gave have moved."""

    def __init__(self, run: Callable[[Tensor], Tensor], places: Callable[[Tensor], Tensor], frozen: Tensor) -> None:
        self._run, self._places, self._frozen = run, places, frozen
        self.drifts: list[Tensor] = []

    def __getitem__(self, rows: Tensor) -> Tensor:
        vectors = self._run(places := self._places(rows))
        self.drifts.append((vectors - self._frozen[places]).square().sum(dim=1).mean())
        return vectors


class _LivePairs:
    """Stands in for `Pairs`. A row's text is one of its captions, drawn afresh, or else a label's name."""

    def __init__(self, frozen: Pairs, images: Any, texts: Any) -> None:
        self.labels, self.images, self.texts = frozen.labels, images or frozen.images, texts or frozen.texts
        self.one_caption = texts.__getitem__ if texts else frozen.one_caption

    def __len__(self) -> int:
        return len(self.labels)


class _EndToEnd(Method):
    def __init__(self, method: Method, tuner: "Tuner", live: dict[Side, _Live]) -> None:
        plan, only_new = tuner.plan, not tuner.plan.finetune
        epochs = _UNTRAINED_EPOCHS if only_new else plan.encoder_epochs
        super().__init__(
            method.data, replace(method.settings, epochs=epochs, patience=_UNTRAINED_EPOCHS // 4, half_precision=True)
        )
        method.data = _LivePairs(method.data, live.get("image"), live.get("text"))
        method.settings = replace(method.settings, batch_size=plan.encoder_batch, epochs=epochs)
        self.method, self._plan, self._untrained = method, plan, tuner.untrained
        self._anchored = [table for side, table in live.items() if side not in tuner.untrained]
        self._live, self.chooses_epoch = live, only_new
        self.tuned = nn.ModuleDict(
            {side: nn.ParameterList(one.parameters.values()) for side, one in tuner.blocks.items()}
        )

    def optimiser(self) -> torch.optim.Optimizer:
        optimiser = self.method.optimiser()
        for side, parameters in self.tuned.items():
            rate = _UNTRAINED_RATE if side in self._untrained else self._plan.encoder_rate
            optimiser.add_param_group({"params": list(parameters.parameters()), "lr": rate, "weight_decay": 0.0})
        self._optimiser = optimiser
        return optimiser

    def epoch(self) -> Iterator[Losses]:
        for losses in self.method.epoch():
            drifts = [drift for table in self._anchored for drift in table.drifts]
            for table in self._live.values():
                table.drifts.clear()
            yield losses | ({"drift": self._plan.drift * torch.stack(drifts).sum()} if drifts else {})
        for side, group in zip(self.tuned, self._optimiser.param_groups[-len(self.tuned) :], strict=True):
            group["lr"] -= (side not in self._untrained) * self._plan.encoder_rate / self.settings.epochs

    def pipeline(self) -> Pipeline:
        return self.method.pipeline()


@dataclass
class Tuner:
    """Tunes `encoder` on the training rows of `data`. Activations and checkpoints go into `workspace`."""

    encoder: Encoder
    data: Dataset
    plan: Finetuning
    workspace: Path
    progress: Progress

    def __post_init__(self) -> None:
        data, encoder = self.data, self.encoder
        self.untrained = {"text"} if has_text_cnn(data, lambda: encoder) else set()
        self._texts = [] if data.caption_texts is None else [*data.caption_texts, *label_prompts(data.label_names)]
        self.files: list[Path] = []
        self.blocks: dict[Side, LastBlocks] = {}
        for side in SIDES:
            wanted = self.plan.finetune if side == "image" or self.plan.finetune_text else 0
            count = EVERY_BLOCK if side in self.untrained else wanted
            if count and (self._texts if side == "text" else data.pixels) and (tower := encoder.tower(side)):
                inputs, names = (
                    (self._text_inputs(), self._texts) if side == "text" else (self._pixels, data.keys.tolist())
                )
                file = self._file(side, count, names, (data.images if side == "image" else data.captions).tobytes())
                self.blocks[side] = LastBlocks(tower, count, inputs, len(names), file, self.progress)
        if not self.blocks:
            raise ModelError("There is no network here to fine-tune. Leave out --finetune.")

    def _file(self, *identity: object) -> Path:
        digest = hashlib.sha256(str(self.encoder.spec).encode(errors="replace"))
        for part in identity:
            digest.update(part if isinstance(part, bytes) else ascii(part).encode())
        self.files.append(self.workspace / digest.hexdigest()[:16])
        return self.files[-1]

    def _pixels(self, rows: list[int]) -> Any:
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
        lesson = lessons.from_pairs(data, source)
        frozen = fit(
            lambda: entry.method(lesson.rows(None), entry.settings(settings)),
            lesson.judge,
            seed=seed,
            progress=self.progress,
            title=f"Training {name}",
        )
        rows = np.flatnonzero(np.isin(data.keys, lesson.seen))
        held_out = np.isin(data.keys, lessons.validation_task(data, source).queries.keys)

        def per_query(pipeline: Pipeline) -> Any:
            return lessons.validation_task(self.encoded(held_out), source).per_item(pipeline, lesson.measure)

        identity = (name, settings, asdict(self.plan), seed, self.files, data.labels.tobytes(), data.splits.tobytes())
        return fit(
            lambda: _EndToEnd(frozen.method, self, self._live(rows)),
            Judge(per_query),
            seed=seed,
            progress=self.progress,
            title="Fine-tuning",
            checkpoint=self._file(*identity),
        )

    def _live(self, rows: Any) -> dict[Side, _Live]:
        data, chosen = self.data, torch.tensor(rows)
        draw, labels = CaptionDraw(data), torch.tensor(data.labels, dtype=torch.float32)

        def a_text(batch: Tensor) -> Tensor:
            own = chosen[batch.cpu()]
            drawn, bare = draw(own)
            if bare.any():
                drawn[bare] = len(data.captions) + torch.multinomial(labels[own[bare]], 1)[:, 0]
            return drawn

        live: dict[Side, _Live] = {}
        for side, blocks in self.blocks.items():
            names = np.arange(len(data.captions), len(data.captions) + len(data.label_names))
            frozen = (
                data.images
                if side == "image"
                else np.concatenate([data.captions, *([blocks.vectors(names)] if len(names) else [])])
            )
            places = a_text if side == "text" else lambda batch: chosen[batch.cpu()]
            live[side] = _Live(
                partial(blocks.run, patch_share=self.plan.patch_share),
                places,
                next(iter(blocks.parameters.values())).new_tensor(frozen),
            )
        return live

    def encoded(self, chosen: Any) -> Dataset:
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
