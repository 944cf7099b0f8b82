"""The one place that imports OpenVINO, which reports usage unless told otherwise before the import."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov
import openvino.opset13 as ops

FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
"""Settings that stop OpenVINO from choosing a 16-bit type where the processor has one."""

__all__ = ["FLOAT32", "ops", "ov"]
