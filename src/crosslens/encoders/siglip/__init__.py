"""SigLIP on OpenVINO, built straight from the checkpoint with no PyTorch."""
