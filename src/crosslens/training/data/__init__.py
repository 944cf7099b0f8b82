"""Training rows as tensors: pairs, quadruplets and clicks."""
