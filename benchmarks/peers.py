"""The usual ways to run these models. `python -m benchmarks.peers index|search ...` runs one as a new process."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image


def export(model, example, path):
    import torch

    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x):
            return self.model(x).pooler_output

    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(Pooled().eval(), (example,), path, input_names=["x"], dynamic_axes={"x": {0: "n"}}, dynamo=False)


def onnx_file(name):
    """Return float32 ONNX for SigLIP's `vision` or `text` tower, or for `rclip`'s architecture with random weights."""
    from benchmarks.data import WORK, default_encoder

    path = WORK / "onnx" / f"{name}.onnx"
    if not path.exists():
        import torch
        import transformers

        if name == "rclip":
            model = transformers.CLIPVisionModel(
                transformers.CLIPVisionConfig(image_size=256, patch_size=32, hidden_act="gelu")
            )
        else:
            model = getattr(
                transformers.SiglipModel.from_pretrained(default_encoder().checkpoint.folder), f"{name}_model"
            )
        side = 256 if name == "rclip" else 224
        export(model, torch.ones(2, 64, dtype=torch.long) if name == "text" else torch.zeros(2, 3, side, side), path)
    return path


def onnx_runtime(path):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path)
    return lambda batch: session.run(None, {"x": batch})[0]


def encode_files(tower, paths):
    """Decode with Pillow and encode in batches of 8."""

    def pixels(path):
        image = Image.open(path).convert("RGB").resize((224, 224), Image.BILINEAR)
        return np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1

    batches = (np.stack([pixels(path) for path in paths[start : start + 8]]) for start in range(0, len(paths), 8))
    vectors = np.concatenate([tower(batch) for batch in batches])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def transformers_text_encoder(folder):
    import torch
    import transformers

    model, tokenizer = (
        transformers.SiglipTextModel.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )

    @torch.no_grad()
    def encode(text):
        tokens = tokenizer([text.lower()], padding="max_length", max_length=64, truncation=True, return_tensors="pt")
        return model(tokens["input_ids"]).pooler_output.numpy()

    return encode


if __name__ == "__main__":
    job, model, source, last = sys.argv[1:]
    if job == "index":
        np.save(last, encode_files(onnx_runtime(model), sorted(Path(source).iterdir())))
    else:
        print(np.argsort(-np.load(source) @ transformers_text_encoder(model)(last)[0])[:10])
