"""The one training loop."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from crosslens.errors import ModelError
from crosslens.progress import Progress
from crosslens.training.method import Judge, Method


@dataclass
class Fit:
    """A trained method. `history` has each epoch's mean losses and validation score."""

    method: Method
    score: float = 0.0
    best_epoch: int = 0
    history: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


def device() -> torch.device:
    """Return where to train."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make a block repeatable, leaving the caller's random state alone."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def _has_bfloat16() -> bool:
    return bool(torch.cuda.is_bf16_supported() if torch.cuda.is_available() else torch.cpu._is_avx512_bf16_supported())


def fit(build: Callable[[], Method], judge: Judge, *, seed: int, progress: Progress, title: str) -> Fit:
    """Train until validation stops improving, and restore the best epoch. The untrained state competes too."""
    with seeded(seed):
        method = build().to(device()).eval()
        settings, result = method.settings, Fit(method)
        if settings.epochs:
            result.score = judge.score(method.pipeline())
            optimiser, best = method.optimiser(), copy.deepcopy(method.state_dict())
            with progress(title, None) as advance:
                for epoch in range(1, settings.epochs + 1):
                    for name, mean in _train_epoch(method, optimiser).items():
                        result.history[name].append(mean)
                    result.history["validation"].append(score := judge.score(method.eval().pipeline()))
                    advance(1)
                    if score > result.score:
                        result.score, result.best_epoch, best = score, epoch, copy.deepcopy(method.state_dict())
                    elif epoch - result.best_epoch >= settings.patience:
                        break
            method.load_state_dict(best)
        method.refine(judge)
        result.score = judge.score(method.pipeline())
        return result


def minimise(method: Method, parts: Callable[[], Iterable[torch.Tensor]], iterations: int) -> None:
    """Solve a nearly convex problem outright, so that no epoch has to be chosen. Its parts are held one at a time."""
    optimiser = torch.optim.LBFGS(
        method.parameters(), max_iter=iterations, history_size=10, line_search_fn="strong_wolfe"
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
    half = method.settings.half_precision and _has_bfloat16()
    while True:
        with torch.autocast(device().type, torch.bfloat16, enabled=half):
            if (losses := next(steps, None)) is None:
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
