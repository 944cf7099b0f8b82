"""The one place that imports OpenVINO, which reports usage unless told otherwise before the import."""

import os
from typing import Any

from crosslens.cores import THREADS, cores

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov
import openvino.opset13 as ops

FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
"""Settings that stop OpenVINO from choosing a 16-bit type where the processor has one."""

__all__ = ["FLOAT32", "ops", "ov", "settings_for"]


def settings_for(*, bulk: bool) -> dict[str, Any]:
    """Return OpenVINO settings: for throughput with `bulk` inputs (images), else for latency (text queries)."""
    settings: dict[str, Any] = {"PERFORMANCE_HINT": "THROUGHPUT" if bulk else "LATENCY", "ENABLE_CPU_PINNING": False}
    if THREADS in os.environ:
        settings["INFERENCE_NUM_THREADS"] = cores()
    return settings
