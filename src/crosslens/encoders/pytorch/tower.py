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

    View 0 is the whole input. With `grid`, an image tower adds the cells of the grid.
    """

    input_config: dict[str, Any]
    """Saved with the exported graph: how to resize and crop images, or whether a text tower is `untrained`."""
    tokenizer: Any = None
    takes_any_patches = False
    """Whether its blocks work on any subset of an image's tokens."""
    has_fixed_kernels = False
    """Whether all batches of one size run the same steps, which never wait for the processor."""

    def forward(self, inputs: Tensor, grid: bool = False) -> Tensor:
        """Encode a batch."""
        raise NotImplementedError

    def views_and_regions(self, inputs: Tensor, grid: bool, basis: Tensor) -> tuple[Tensor, ...]:
        """Return what `forward` does, and then what `Regions.quantised` takes, for an encoder's `region_basis`."""
        raise NotImplementedError

    def with_weights(self, path: Path | None) -> Tower:
        """Replace some weights by fine-tuned ones, and switch dropout and batch statistics off."""
        if path and self.load_state_dict(load_file(path), strict=False).unexpected_keys:
            raise EncoderError(f"{path} does not fit this version of the encoder's library. Train again.")
        return self.eval().requires_grad_(False)

    @cached_property
    def blocks(self) -> tuple[nn.Module, ...]:
        """The repeated unit that holds the most weights. A plain stack such as VGG has only its single layers."""

        def layers(module: nn.Module) -> list[nn.Module]:
            return [layer for layer in module.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Linear)]

        def size(modules: list[nn.Module]) -> tuple[int, int]:
            parameter_count = sum(parameter.numel() for module in modules for parameter in module.parameters())
            return parameter_count, len(modules)

        by_type = defaultdict(list)
        for module in self.modules():
            if len(layers(module)) > 1 and not type(module).__module__.startswith("torch."):
                by_type[type(module)].append(module)
        repeated = [modules for modules in by_type.values() if len(modules) > 1]
        return tuple(max(repeated, key=size, default=layers(self)))

    def last_parameters(self, count: int) -> dict[str, nn.Parameter]:
        """Return the weights of the last blocks and of what follows them. More than there are means everything."""
        named = list(self.named_parameters())
        if count > len(self.blocks):
            return dict(named)
        first = next(self.blocks[-count].parameters())
        start = next(index for index, (_, parameter) in enumerate(named) if parameter is first)
        return dict(named[start:])


class _CutReached(Exception):
    """Ends a pass early."""


class Cut:
    """A tower in two parts, whatever its architecture: `above(below(x), x)` equals `tower(x)[:, 0]`.

    `above` runs the whole network, but the lower blocks only return their recorded outputs.
    """

    def __init__(self, tower: Tower, count: int) -> None:
        self.tower = tower
        self.lower = tower.blocks[:-count]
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

        def recording(forward: Callable[..., Any]) -> Callable[..., Any]:
            def run(*arguments: Any, **options: Any) -> Any:
                outputs.append(forward(*arguments, **options))
                if len(outputs) == len(self.lower):
                    raise _CutReached
                return outputs[-1]

            return run

        if not self.lower:
            return inputs
        with self._replaced([recording(block.forward) for block in self.lower]), suppress(_CutReached):
            self.tower(inputs)
        self._outputs = [_with_hidden_state(output, _hidden_state(output)[:1].clone()) for output in outputs]
        return _hidden_state(outputs[-1])

    def above(self, activations: Tensor, inputs: Tensor) -> Tensor:
        """Finish a pass. Of `inputs`, only the shape and the padding matter."""
        if not self.lower:
            return torch.as_tensor(self.tower(activations)[:, 0])
        recorded = [_hidden_state(output) for output in self._outputs]
        states = [state.expand(len(activations), *state.shape[1:]) for state in recorded]
        states[-1] = activations.to(states[-1].dtype)
        replayed = map(_with_hidden_state, self._outputs, states, strict=True)
        with self._replaced([_returning(output) for output in replayed]):
            return torch.as_tensor(self.tower(inputs)[:, 0])


def _hidden_state(output: Any) -> Tensor:
    return torch.as_tensor(output[0] if isinstance(output, tuple) else output)


def _with_hidden_state(output: Any, state: Tensor) -> Any:
    return (state, *output[1:]) if isinstance(output, tuple) else state


def _returning(output: Any) -> Callable[..., Any]:
    def forward(*_: Any, **__: Any) -> Any:
        if isinstance(output, Tensor) and output.ndim != 3:
            return output.clone()  # the activation function after a convolution may work in place
        return output

    return forward
