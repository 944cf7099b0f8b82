"""Whether bulk encoding runs on a GPU."""

import re
import shutil
import sys
from contextlib import suppress

from crosslens.cores import cores
from crosslens.encoders.base import Encoder
from crosslens.encoders.custom import CustomEncoder
from crosslens.errors import CrosslensError, EncoderError, missing_extra

_WORTH_STARTING = 100  # inputs for each core; the processor finishes fewer before PyTorch has loaded


def on_device(encoder: Encoder, device: str, count: int) -> Encoder:
    """Return the encoder as it should run for `count` inputs, on `auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise EncoderError(f"There is no device {device!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if isinstance(encoder, CustomEncoder):
        if device not in ("auto", "cpu"):
            raise EncoderError(f"{encoder.spec.name} chooses its own device. Leave out --device.")
        return encoder
    if device == "cpu" or (device == "auto" and (count < _WORTH_STARTING * cores() or not _may_have_gpu())):
        return encoder
    from crosslens.encoders.pytorch.encoder import TorchEncoder, gpus

    found = gpus()
    if device == "auto":
        with suppress(CrosslensError):  # an exported model's original files may be gone
            if found:
                return TorchEncoder(encoder, found[0]).loaded()
        return encoder
    if device not in found:
        raise EncoderError(f"PyTorch finds no {device} device. Choose from {', '.join(['cpu', *found])}.")
    return TorchEncoder(encoder, device)


def _may_have_gpu() -> bool:
    """Look for a GPU driver without importing PyTorch, which takes seconds."""
    has_driver = sys.platform == "darwin" or any(map(shutil.which, ("nvidia-smi", "rocm-smi")))
    return has_driver and not missing_extra("train")
