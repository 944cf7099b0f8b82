"""Feeding a GPU. It needs neither the data nor the model: weights are random, and JPEGs are generated."""

import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import torch
import transformers
from PIL import Image

from benchmarks import synthetic
from benchmarks.data import WORK, fresh
from benchmarks.measure import peak_memory, seconds, table
from crosslens import Collection, encoders
from crosslens.cores import cores
from crosslens.encoders.base import Encoder, unit
from crosslens.encoders.framing import Framing
from crosslens.encoders.pytorch.encoder import TorchEncoder
from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.files import built_once
from crosslens.records import EncoderSpec
from crosslens.regions import Regions

SIZES = {"640×480": ((640, 480), 3000), "12 megapixels": ((4000, 3000), 400)}  # and how many for each core
BATCH, SIDE = 64, 224


class InstantEncoder(Encoder):
    """Takes the default encoder's input, and gives output of its size at once."""

    spec, batch_size, on_gpu = EncoderSpec("instant", "1"), BATCH, True
    framing = Framing(resize=SIDE, crop=SIDE, squash=True, resample=Image.Resampling.BILINEAR)

    def __init__(self, *_):
        random = np.random.default_rng(0)
        self.vectors = unit(random.standard_normal((BATCH, 768)))
        deviations = random.standard_normal((BATCH, 64, 384), np.float32)
        self.regions = Regions.quantised(self.vectors, deviations, np.zeros((BATCH, 14, 14), np.uint8))

    def encode_views(self, batch, *, grid, regions):
        own_regions = Regions(*(part[: len(batch)] for part in vars(self.regions).values()))
        return self.encode_pixels(batch)[:, None], own_regions

    def encode_pixels(self, batch):
        return self.vectors[: len(batch)]

    encode_texts = encode_pixels

    def prepare(self):
        """There is nothing to load."""

    def fits(self, text):
        return True


def folders():
    return {name: synthetic.jpegs(count * cores(), size) for name, (size, count) in SIZES.items()}


def rate_of(steps):
    """Return images a second, from batches' times and sizes. Start-up is left out, with the first round of batches."""
    times, counts = np.transpose(steps[cores() + 1 :])
    return counts[1:].sum() / (times[-1] - times[0])


def indexing(folder, **options):
    """Return the rate of `index` up to its last commit, and the seconds of the whole call."""
    steps = []

    @contextmanager
    def progress(stage, total):
        is_timed = stage == "Indexing images"
        yield lambda count: is_timed and steps.append((time.perf_counter(), count))
        if is_timed:
            steps.append((time.perf_counter(), 0))

    whole = seconds(partial(Collection(fresh("timed"), progress=progress).index, folder, **options))
    return rate_of(steps), whole


def opened(path, *, draft):
    image = Image.open(path)
    if draft:
        image.draft(None, (SIDE * 3 // 2, SIDE * 3 // 2))  # as crosslens does
    image.load()
    return image


def decode(path, *, resize):
    image = opened(path, draft=True)
    if resize:
        image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)


def bare_pillow(folder, *, resize):
    paths, work = list(folder.iterdir()), partial(decode, resize=resize)
    with ProcessPoolExecutor(cores()) as pool:
        list(pool.map(work, paths[: 16 * cores()]))  # start-up is left out, as it is for `index`
        return len(paths) / seconds(lambda: list(pool.map(work, paths, chunksize=16)))


def instant_encoder():
    rows = []
    for name, folder in folders().items():
        with mock.patch.object(encoders, "load_encoder", InstantEncoder):
            ours, _ = indexing(folder, device="cpu")
        peers = [bare_pillow(folder, resize=resize) for resize in (False, True)]
        rows.append([name, f"{ours:,.0f}/s", *(f"{peer:,.0f}/s ({ours / peer:.2f})" for peer in peers)])
    title = f"With an instant encoder, on {cores()} cores"
    table(title, ["JPEGs", "`index`", "Pillow, decoding", "Decoding and resizing"], rows)


def collate(paths, *, draft):
    square = [opened(path, draft=draft).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for path in paths]
    return torch.from_numpy(np.stack(square))


def run_model(model, pixels):
    """Return vectors without waiting for them."""
    inputs = pixels.cuda(non_blocking=True).permute(0, 3, 1, 2).bfloat16() / 127.5 - 1
    return model(inputs).pooler_output


@torch.inference_mode()
def tuned_loop(model, folder, *, draft):
    """A DataLoader worker for each core, pinned bytes and bfloat16. It makes no regions and stores nothing."""
    options = {"num_workers": cores(), "pin_memory": True, "collate_fn": partial(collate, draft=draft)}
    steps, vectors = [], []
    for pixels in torch.utils.data.DataLoader(list(folder.iterdir()), BATCH, **options):
        vectors.append(run_model(model, pixels))
        steps.append((time.perf_counter(), len(pixels)))
    torch.cat(vectors).cpu()
    return rate_of([*steps, (time.perf_counter(), 0)])


@torch.inference_mode()
def model_alone(model):
    pixels = torch.randint(256, (256, SIDE, SIDE, 3), dtype=torch.uint8, device="cuda")
    run_model(model, pixels).cpu()
    return 20 * len(pixels) / seconds(lambda: torch.cat([run_model(model, pixels) for _ in range(20)]).cpu())


def against_a_tuned_loop(weights):
    rows = []
    model = transformers.SiglipVisionModel.from_pretrained(weights, dtype=torch.bfloat16).cuda().eval()
    for name, folder in folders().items():
        with peak_memory() as memory:
            ours, whole = indexing(folder, encoder=weights, device="cuda")
        rows.append([name, f"{ours:,.0f}/s, {memory[0]:,.0f} MB", f"{whole:.0f} s"])
        for draft in (False, True) if name == "12 megapixels" else (False,):
            with peak_memory() as memory:
                peer = tuned_loop(model, folder, draft=draft)
            rows[-1].append(f"{peer:,.0f}/s, {memory[0]:,.0f} MB ({ours / peer:.2f}x)")
    title = f"{torch.cuda.get_device_name()} and {cores()} cores; the model alone does {model_alone(model):,.0f}/s"
    table(title, ["JPEGs", "`index`", "Whole call", "Tuned loop", "With Pillow's draft mode"], rows)


@torch.inference_mode()
def half_precision(weights):
    """Compare the GPU's vectors with those of the same networks in float32 on the processor."""
    encoder = encoders.load_encoder(str(weights), None, "default")
    paths = sorted(folders()["640×480"].iterdir())[: 4 * BATCH]
    pixels = np.stack([encoder.preprocess(Image.open(path)) for path in paths])
    on_gpu, texts = TorchEncoder(encoder, "cuda"), list(EVERYDAY[:BATCH])
    sides = {
        "image": (pixels, np.concatenate([on_gpu.encode_pixels(batch) for batch in np.split(pixels, 4)])),
        "text": (encoder.text_inputs(texts), on_gpu.encode_texts(texts)),
    }
    rows = []
    for side, (inputs, vectors) in sides.items():
        cosines = vectors @ unit(encoder.tower(side)(torch.tensor(inputs))[:, 0].numpy()).T
        is_nearest = cosines.argmax(axis=1) == np.arange(len(vectors))
        rows.append([side, len(vectors), f"{cosines.diagonal().min():.6f}", is_nearest.sum()])
    table("Float16 on the GPU against float32", ["Side", "Inputs", "Lowest cosine", "Nearest to their own"], rows)


def main():
    instant_encoder()
    if torch.cuda.is_available():
        weights = built_once(WORK / "random-siglip", synthetic.random_siglip)
        against_a_tuned_loop(weights)
        half_precision(weights)
