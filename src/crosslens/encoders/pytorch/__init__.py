"""Encoders in PyTorch: for GPUs, for fine-tuning, and for exporting those that are not SigLIP."""

from crosslens.errors import require_extra

require_extra("train")
