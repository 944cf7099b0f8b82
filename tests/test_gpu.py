"""What feeds a GPU. The decoding processes run anywhere; the tests of CUDA skip without a device."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import skimage.data
import torch
from PIL import Image

from benchmarks.synthetic import random_siglip
from crosslens import Collection, CrosslensError
from crosslens.encoders import load_encoder
from crosslens.encoders.base import unit
from crosslens.encoders.pytorch.encoder import TorchEncoder
from crosslens.encoders.siglip.clusters import farthest_point_clusters
from crosslens.ingest import workers
from crosslens.ingest.decoders import in_processes
from crosslens.ingest.encoding import ImageWork, Wanted
from crosslens.ingest.streaming import in_background
from tests import tiny_models
from tests.conftest import ROOT, sql
from tests.fakes import COLOURS, ColourEncoder, paint

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
]


@pytest.fixture
def many_photos(tmp_path):
    for number in range(90):
        paint(tmp_path / "many" / f"{number:02}.png", list(COLOURS)[number % 6], seed=number)
    (tmp_path / "many" / "07.png").write_bytes(b"not a picture")
    (tmp_path / "many" / "08.txt").write_text("a caption")
    return tmp_path / "many"


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("siglip")
    random_siglip(folder, **tiny_models.TOWER)
    return load_encoder(str(folder), None, "default")


def decode_in_processes(monkeypatch):
    monkeypatch.setattr(ColourEncoder, "on_gpu", True)
    monkeypatch.setattr(ColourEncoder, "batch_size", 20)
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 1)


def of_each_patch(regions):
    """Rounding can renumber a picture's regions, so they are compared where they lie."""
    layouts = regions.layouts.reshape(len(regions.layouts), -1, 1)
    return np.take_along_axis(unit(regions.deviations(16)), layouts, axis=1)


def stored(collection):
    vectors = sql(collection, "SELECT segment, kind, input_hash, vector FROM vectors ORDER BY segment, kind")
    return list(collection.items()), vectors, collection.status().skipped


def test_processes_store_what_threads_do_and_encode_nothing_twice(fake_encoder, many_photos, tmp_path, monkeypatch):
    by_threads, by_processes = Collection(tmp_path / "threads"), Collection(tmp_path / "processes")
    by_threads.index(many_photos, encoder="patches")
    decode_in_processes(monkeypatch)
    assert by_processes.index(many_photos, encoder="patches").encoded == 89
    assert stored(by_processes) == stored(by_threads)
    for path in many_photos.glob("[1-8]*"):
        path.rename(path.with_name(f"moved-{path.name}"))
    report = by_processes.index(many_photos)
    assert (report.renamed, report.encoded) == (80, 0)
    assert by_processes.reencode(encoder="other").unread == 0
    assert by_processes.search("blue", mode="visual")[0].key % 6 in (2, 3)  # the keys skip the damaged file
    assert not [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]


def test_a_script_without_a_main_guard_runs_once(many_photos, tmp_path):
    (tmp_path / "script.py").write_text(f"""
from crosslens import Collection, encoders
from crosslens.ingest import workers
from tests.fakes import ColourEncoder, load_fake
encoders.load_encoder, ColourEncoder.on_gpu, workers._WORTH_PROCESSES = load_fake, True, 1
print(Collection().index({str(many_photos)!r}).added)""")
    (tmp_path / "temporary").mkdir()
    paths = os.pathsep.join([str(ROOT), *sys.path])
    env = os.environ | {"PYTHONPATH": paths, "TMPDIR": str(tmp_path / "temporary")}
    run = subprocess.run([sys.executable, tmp_path / "script.py"], env=env, capture_output=True, text=True)
    assert (run.stdout, run.returncode) == ("89\n", 0), run.stderr
    assert not list((tmp_path / "temporary").iterdir())


def test_a_dead_decoder_gives_a_clear_error():
    work = ImageWork(lambda framing, one: os._exit(1), Wanted(grid=False, details=False))
    with pytest.raises(CrosslensError, match="decodes images died"), in_processes(work, ColourEncoder()) as staged:
        staged([1])


def test_background_work_never_piles_up_and_its_error_is_raised():
    calls, release = [], threading.Event()

    def work():
        calls.append(release.wait())
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"), in_background(work) as start:
        start()
        start()
        release.set()
    assert len(calls) == 1


@pytest.mark.parametrize("device", DEVICES)
def test_clusters_are_the_same_in_pytorch(device):
    points = np.random.default_rng(0).integers(4, size=(5, 30, 3))  # with ties
    distances = np.square(points[:, None] - points[:, :, None]).sum(axis=3).astype(np.float32)
    in_torch = farthest_point_clusters(torch.tensor(distances, device=device), 12, torch)
    assert np.array_equal(in_torch.cpu(), farthest_point_clusters(distances, 12))


@pytest.mark.parametrize("device", DEVICES)
def test_batches_of_any_size_from_several_threads_get_their_own_vectors_and_regions(siglip, device):
    photo, random = Image.fromarray(skimage.data.astronaut()), np.random.default_rng(0)
    pixels = [
        siglip.preprocess(photo.crop((x, y, x + 150, y + 150))) for x, y in random.integers(360, size=(40, 2)).tolist()
    ]
    views, regions = siglip.encode_views(pixels, grid=True, regions=True)
    on_device = TorchEncoder(siglip, device)
    on_device.batch_size = 8
    batches = [random.choice(40, size) for size in (3, 8, 1, 11, 8, 5) * (1 if device == "cpu" else 20)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda rows: on_device.encode_views([pixels[row] for row in rows], grid=True, regions=True), batches
        )
    cosines = []
    for rows, (own_views, own_regions) in zip(batches, results, strict=True):
        assert np.vecdot(own_views, views[rows]).min() > 0.999
        assert np.array_equal((own_views[:, 0] @ views[:, 0].T).argmax(axis=1), rows)
        assert np.vecdot(unit(own_regions.means), unit(regions.means[rows])).min() > 0.99
        cosines += list(np.vecdot(of_each_patch(own_regions), of_each_patch(regions)[rows]).mean(axis=1))
    assert np.median(cosines) > 0.9
    texts = ["a dog", "the red car"]
    assert np.vecdot(on_device.encode_texts(texts), siglip.encode_texts(texts)).min() > 0.999


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_other_encoders_run_in_half_precision(device, tmp_path):
    pair = f"{tiny_models.resnet(tmp_path / 'resnet')}+{tiny_models.bert(tmp_path / 'bert')}"
    for name in (pair, str(tiny_models.clip(tmp_path / "clip"))):
        encoder = load_encoder(name, None, "default", home=tmp_path)
        on_device, texts = TorchEncoder(encoder, device), ["a dog", "one red thing"]
        pixels = [encoder.preprocess(Image.fromarray(photo)) for photo in (skimage.data.coffee(), skimage.data.cat())]
        assert np.vecdot(on_device.encode_grid(pixels), encoder.encode_grid(pixels)).min() > 0.999
        assert np.vecdot(on_device.encode_texts(texts), encoder.encode_texts(texts)).min() > 0.999


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_that_overflows_half_precision_runs_in_single(siglip, device, monkeypatch):
    def overflowing(side, load=siglip.tower):
        tower = load(side)
        tower.vision_model.embeddings.position_embedding.weight[:, 0] = 1e5
        return tower

    monkeypatch.setattr(siglip, "tower", overflowing)
    pixels = siglip.preprocess(Image.fromarray(skimage.data.coffee()))[None]
    expected = unit(overflowing("image")(torch.tensor(pixels))[:, 0].numpy())
    assert np.vecdot(TorchEncoder(siglip, device).encode_pixels(pixels), expected) > 0.999
