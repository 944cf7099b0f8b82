"""The one place that imports OpenVINO, which reports usage unless told otherwise before the import."""

import functools
import os
import platform
from typing import Any

from crosslens.cores import thread_limit

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov
import openvino.opset13 as ops

FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
"""Settings that stop OpenVINO from choosing a 16-bit type where the processor has one."""

__all__ = ["FLOAT32", "has_bfloat16", "ops", "ov", "settings_for"]


def settings_for(*, bulk: bool) -> dict[str, Any]:
    """Return OpenVINO settings: for throughput with `bulk` inputs (images), else for latency (text queries)."""
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "THROUGHPUT" if bulk else "LATENCY", "ENABLE_CPU_PINNING": False}
    if limit := thread_limit():
        settings["INFERENCE_NUM_THREADS"] = limit
    return settings


@functools.cache
def has_bfloat16() -> bool:
    """Say whether the processor has x86's instructions for bfloat16."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
