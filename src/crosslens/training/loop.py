"""The one training loop."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from crosslens.encoders.runtime import has_bfloat16
from crosslens.errors import ModelError
from crosslens.progress import Advance, Progress
from crosslens.training import checkpoints
from crosslens.training.method import Method
from crosslens.training.validator import Validator


@dataclass
class Fit:
    """A trained method. `history` has each epoch's mean losses and validation score."""

    method: Method
    score: float = 0.0
    best_epoch: int = 0
    history: dict[str, list[float]] = field(default_factory=dict)


def device() -> torch.device:
    """Return where to train."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make a block repeatable, leaving the caller's random state alone."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def has_half_precision() -> bool:
    """Say whether the training device multiplies in bfloat16 natively."""
    return torch.cuda.is_bf16_supported(including_emulation=False) if torch.cuda.is_available() else has_bfloat16()


def half_precision(wanted: bool = True) -> torch.autocast:
    """Multiply in bfloat16 inside a block, where the hardware does that natively."""
    return torch.autocast(device().type, torch.bfloat16, enabled=wanted and has_half_precision())


def fit(
    build: Callable[[], Method],
    validator: Validator,
    *,
    seed: int,
    progress: Progress,
    title: str,
    checkpoint: Path | None = None,
) -> Fit:
    """Train until validation stops improving, and restore the best epoch. That may be the untrained state."""
    with seeded(seed), progress(title, None) as advance:
        method = build().to(device()).eval()
        result = Fit(method)
        if method.settings.epochs:
            _run_epochs(result, validator, advance, checkpoint)
        method.refine(validator)
        result.score = validator.score(method.pipeline())
        return result


def _run_epochs(result: Fit, validator: Validator, advance: Advance, checkpoint: Path | None) -> None:
    method = result.method
    settings = method.settings
    optimiser = method.optimiser()
    restored = checkpoints.restore(checkpoint, method, optimiser) if checkpoint else None
    if restored:
        best, metadata = restored
        vars(result).update(metadata)
    else:
        best = copy.deepcopy(method.state_dict())
        result.score = validator.score(method.pipeline())
    scores = result.history.setdefault("validation", [])
    while len(scores) < min(settings.epochs, result.best_epoch + settings.patience):
        for name, mean in _train_epoch(method, optimiser).items():
            result.history.setdefault(name, []).append(mean)
        scores.append(validator.score(method.eval().pipeline()))
        if scores[-1] > result.score or not method.chooses_epoch:
            result.score = scores[-1]
            result.best_epoch = len(scores)
            best = copy.deepcopy(method.state_dict())
        if checkpoint:
            metadata = {name: value for name, value in vars(result).items() if name != "method"}
            checkpoints.save(checkpoint, method, best, optimiser, metadata)
        advance(1)
    method.load_state_dict(best)


def minimise(module: torch.nn.Module, parts: Callable[[], Iterable[torch.Tensor]], iterations: int) -> None:
    """Minimise the sum of `parts` by L-BFGS, for nearly convex losses. One part is in memory at a time."""
    optimiser = torch.optim.LBFGS(
        module.parameters(), max_iter=iterations, history_size=10, line_search_fn="strong_wolfe"
    )

    def total() -> float:
        optimiser.zero_grad()
        value = 0.0
        for part in parts():
            part.backward()
            value += part.item()
        return value

    optimiser.step(total)


def _train_epoch(method: Method, optimiser: torch.optim.Optimizer) -> dict[str, float]:
    totals: dict[str, list[torch.Tensor]] = defaultdict(list)
    steps = method.train().epoch()
    while True:
        with half_precision(method.settings.half_precision):
            losses = next(steps, None)
        if losses is None:
            break
        optimiser.zero_grad()
        torch.stack([loss.float() for loss in losses.values()]).sum().backward()
        optimiser.step()
        for name, loss in losses.items():
            totals[name].append(loss.detach())
    means = {name: torch.stack(values).float().mean() for name, values in totals.items()}
    if not all(mean.isfinite() for mean in means.values()):
        raise ModelError("The loss is no longer finite. Lower the learning rate with --set learning_rate=...")
    return {name: mean.item() for name, mean in means.items()}
