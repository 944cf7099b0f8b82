"""One side of an encoder as a network, which can be cut below its last blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from crosslens.errors import EncoderError


class Tower(nn.Module):
    """Maps what `Encoder.preprocess` or `Encoder.text_inputs` gives to vectors, shaped (batch, view, width).

    View 0 is the whole input. With `regions`, an image tower adds the cells of the grid.
    """

    about: dict[str, Any]
    """What the exported graph's user must know about its input."""
    tokenizer: Any = None
    takes_any_patches = False
    """Whether its blocks work on any subset of an image's tokens."""

    def forward(self, inputs: Tensor, regions: bool = False) -> Tensor:
        """Encode a batch."""
        raise NotImplementedError

    def with_weights(self, path: Path | None) -> "Tower":
        """Replace some weights by fine-tuned ones, and switch dropout and batch statistics off."""
        if path and self.load_state_dict(load_file(path), strict=False).unexpected_keys:
            raise EncoderError(f"{path} does not fit this version of the encoder's library. Train again.")
        return self.eval().requires_grad_(False)

    @cached_property
    def blocks(self) -> tuple[nn.Module, ...]:
        """The repeated unit that holds the most weights. A plain stack such as VGG has only its single layers."""

        def layers(module: nn.Module) -> list[nn.Module]:
            return [one for one in module.modules() if isinstance(one, nn.Conv1d | nn.Conv2d | nn.Linear)]

        kinds = defaultdict(list)
        for module in self.modules():
            if len(layers(module)) > 1 and not type(module).__module__.startswith("torch."):
                kinds[type(module)].append(module)

        def weight(same: list[nn.Module]) -> tuple[int, int]:
            return sum(parameter.numel() for module in same for parameter in module.parameters()), len(same)

        return tuple(max((same for same in kinds.values() if len(same) > 1), key=weight, default=layers(self)))

    def last_parameters(self, count: int) -> dict[str, nn.Parameter]:
        """Return the weights of the last blocks and of what follows them. More than there are means everything."""
        named = list(self.named_parameters())
        first = named[0][1] if count > len(self.blocks) else next(self.blocks[-count].parameters())
        return dict(named[next(place for place, (_, one) in enumerate(named) if one is first) :])


class _Reached(Exception):
    """Ends a pass early."""


class Cut:
    """A tower in two parts, whatever its architecture: `above(below(x), x)` equals `tower(x)[:, 0]`.

    `above` runs the whole network, but the lower blocks only hand back what they gave before.
    """

    def __init__(self, tower: Tower, count: int) -> None:
        self.tower, self.lower = tower, tower.blocks[:-count]
        self._outputs: list[Any] = []

    @contextmanager
    def _replaced(self, forwards: list[Callable[..., Any]]) -> Iterator[None]:
        for block, forward in zip(self.lower, forwards, strict=True):
            block.forward = forward
        try:
            yield
        finally:
            for block in self.lower:
                del block.forward

    @torch.no_grad()
    def below(self, inputs: Tensor) -> Tensor:
        """Return the activations at the cut, or the inputs if every block is above it."""
        outputs: list[Any] = []

        def noting(forward: Callable[..., Any]) -> Callable[..., Any]:
            def run(*arguments: Any, **options: Any) -> Any:
                outputs.append(forward(*arguments, **options))
                if len(outputs) == len(self.lower):
                    raise _Reached
                return outputs[-1]

            return run

        if not self.lower:
            return inputs
        with self._replaced([noting(block.forward) for block in self.lower]), suppress(_Reached):
            self.tower(inputs)
        self._outputs = [_with_first(output, _first(output)[:1].clone()) for output in outputs]
        return _first(outputs[-1])

    def above(self, activations: Tensor, inputs: Tensor) -> Tensor:
        """Finish a pass. Of `inputs`, only the shape and the padding matter."""
        if not self.lower:
            return torch.as_tensor(self.tower(activations)[:, 0])
        firsts = [_first(output).expand(len(activations), *_first(output).shape[1:]) for output in self._outputs]
        firsts[-1] = activations.to(firsts[-1].dtype)
        replayed = map(_with_first, self._outputs, firsts)
        with self._replaced([_returning(output) for output in replayed]):
            return torch.as_tensor(self.tower(inputs)[:, 0])


def _first(output: Any) -> Tensor:
    return torch.as_tensor(output[0] if isinstance(output, tuple) else output)


def _with_first(output: Any, first: Tensor) -> Any:
    return (first, *output[1:]) if isinstance(output, tuple) else first


def _returning(output: Any) -> Callable[..., Any]:
    # A copy for convolutional maps, because the activation function that follows may work in place.
    return lambda *_, **__: output.clone() if isinstance(output, Tensor) and output.ndim != 3 else output
