"""Trained models as they are saved and run: ONNX graphs and a manifest. Nothing here knows any paper."""
