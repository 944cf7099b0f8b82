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
    """Images come in bulk, so each core takes its own; a text is usually a query, so all cores share it."""
    limit = {"INFERENCE_NUM_THREADS": cores()} if THREADS in os.environ else {}
    return {"PERFORMANCE_HINT": "THROUGHPUT" if bulk else "LATENCY", "ENABLE_CPU_PINNING": False} | limit
