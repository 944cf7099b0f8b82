"""What a long run writes after each epoch, so that it can carry on after being stopped."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from crosslens.files import replacing

log = logging.getLogger(__name__)
StateDict = dict[str, Tensor]


def save(
    path: Path, network: nn.Module, best: StateDict, optimiser: torch.optim.Optimizer, metadata: dict[str, Any]
) -> None:
    """Write the weights, the best ones so far, the optimiser, the random state and any JSON `metadata`."""
    groups = {"now": network.state_dict(), "best": best, "random": {"cpu": torch.get_rng_state()}}
    groups |= {str(number): state for number, state in optimiser.state_dict()["state"].items()}
    tensors = {
        f"{group}/{name}": tensor.cpu().clone().contiguous()
        for group, state in groups.items()
        for name, tensor in state.items()
    }
    about = {"facts": metadata, "rates": [group["lr"] for group in optimiser.param_groups]}
    with replacing(path) as draft:
        save_file(tensors, draft, {"about": json.dumps(about)})


def restore(
    path: Path, network: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[StateDict, dict[str, Any]] | None:
    """Put back what `save` wrote, and return the best weights and the metadata, or None if it is unreadable."""
    try:
        tensors = load_file(path)
        about = json.loads(safe_open(path, "pt").metadata()["about"])
    except OSError, SafetensorError, ValueError:
        return None
    groups: dict[str, StateDict] = {}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    network.load_state_dict(groups["now"])
    torch.set_rng_state(groups["random"]["cpu"])
    states = {int(group): state for group, state in groups.items() if group.isdecimal()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
    for settings, rate in zip(optimiser.param_groups, about["rates"], strict=True):
        settings["lr"] = rate
    log.info("Carrying on from where an earlier run stopped.")
    return groups["best"], about["facts"]
