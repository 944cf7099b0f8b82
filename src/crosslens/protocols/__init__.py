"""What is held out, what is asked of a pipeline, and what counts as right. None of it needs PyTorch."""
