"""Runs a saved graph on OpenVINO."""

import zlib
from functools import cached_property
from typing import Any

import numpy as np

from crosslens.errors import ModelError
from crosslens.records import Floats


class OnnxGraph:
    """Compiled on first use, and safe to call from several threads."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    @cached_property
    def cache_name(self) -> str:
        """Names what is derived from this graph, so that models which share it share the work."""
        return f"graph-{zlib.crc32(self.content):08x}{len(self.content):x}"

    @cached_property
    def _compiled(self) -> Any:
        from crosslens.encoders.runtime import FLOAT32, ov

        core = ov.Core()
        try:
            return core.compile_model(core.read_model(self.content), "CPU", FLOAT32 | {"ENABLE_CPU_PINNING": False})
        except RuntimeError as error:
            raise ModelError("A graph of this model is damaged. Restore it from a backup, or train again.") from error

    def __call__(self, *inputs: Floats) -> tuple[Floats, ...]:
        """Run the graph. Inputs are named by position, and the exporter drops those that are not used."""
        feed = {
            port.any_name: np.ascontiguousarray(inputs[int(port.any_name.removeprefix("input_"))], np.float32)
            for port in self._compiled.inputs
        }
        return tuple(self._compiled.create_infer_request().infer(feed).to_tuple())
