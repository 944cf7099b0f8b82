"""The OpenVINO towers, the tokenizer and the preprocessing against transformers."""

import copy
import json
import logging
import math
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import huggingface_hub
import numpy as np
import pytest
import skimage.data
import torch
import transformers
from PIL import Image

from crosslens import Collection
from crosslens.encoders import hub, load_encoder, name_encoder
from crosslens.encoders.base import unit
from crosslens.encoders.choice import choose_spec, weights_file
from crosslens.encoders.pytorch.encoder import TorchEncoder
from crosslens.encoders.runtime import FLOAT32, ov
from crosslens.encoders.siglip import prepare, towers
from crosslens.encoders.siglip.layers import CalibratedInt8, FloatLayers
from crosslens.errors import EncoderError
from tests.worlds import labelled_folder

TEXTS = [
    "A cat.",
    "Ein Astronaut, lächelnd",
    "コーヒーカップ",
    "  two   SPACES\tand a tab ",
    "rocket " * 80,
    "🚀",
    "x<y",
]
PHOTOS = [Image.fromarray(getattr(skimage.data, name)()) for name in ("chelsea", "astronaut", "coffee", "rocket")]


@pytest.fixture(scope="module")
def encoder():
    return load_encoder(*name_encoder(None), "default")


@pytest.fixture(scope="module")
def reference(encoder):
    return transformers.SiglipModel.from_pretrained(encoder.checkpoint.folder).eval()


@pytest.fixture(scope="module")
def small_folder(encoder, tmp_path_factory):
    """Another size of SigLIP, with random weights and an image that is not a whole number of patches."""
    torch.manual_seed(0)
    tower = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 3}
    config = transformers.SiglipConfig(
        text_config=tower | {"vocab_size": 256000, "max_position_embeddings": 16},
        vision_config=tower | {"image_size": 60, "patch_size": 14},
    )
    model = transformers.SiglipModel(config)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    folder = tmp_path_factory.mktemp("small")
    model.save_pretrained(folder)
    for name in ("tokenizer.model", "tokenizer_config.json", "preprocessor_config.json"):
        shutil.copy(encoder.checkpoint.folder / name, folder)
    return folder


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSLENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@torch.no_grad()
def expected_vectors(model, encoder):
    pixels = torch.tensor(np.stack([encoder.preprocess(photo) for photo in PHOTOS])).permute(0, 3, 1, 2) / 127.5 - 1
    vision = copy.deepcopy(model.vision_model)
    embeddings = vision.embeddings
    per_row = pixels.shape[-1] // vision.config.patch_size
    grid = embeddings.position_embedding.weight.T.unflatten(1, (math.isqrt(embeddings.num_patches), -1))
    embeddings.position_embedding.weight.data = (
        torch.nn.functional.interpolate(grid[None], per_row, mode="nearest-exact").flatten(2)[0].T
    )
    embeddings.position_ids = torch.arange(per_row * per_row)[None]
    images = vision(pixels).pooler_output
    texts = model.text_model(torch.tensor(encoder.tokenizer(TEXTS))).pooler_output
    return unit(images.numpy()), unit(texts.numpy())


def vectors(encoder):
    return encoder.encode_pixels([encoder.preprocess(photo) for photo in PHOTOS]), encoder.encode_texts(TEXTS)


def test_tokens_match_transformers(encoder):
    folder = hub.fetch(hub.DEFAULT_ENCODER, hub.DEFAULT_REVISION, ["tokenizer*", "special*"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    expected = tokenizer([text.lower() for text in TEXTS], padding="max_length", max_length=64, truncation=True)
    assert encoder.tokenizer(TEXTS).tolist() == expected["input_ids"]
    assert [encoder.fits(text) for text in TEXTS].count(False) == 1


def test_preprocessing_matches_transformers(encoder):
    processor = transformers.SiglipImageProcessorPil.from_pretrained(encoder.checkpoint.folder)
    expected = processor(PHOTOS, return_tensors="np")["pixel_values"].transpose(0, 2, 3, 1)
    assert np.allclose(np.stack([encoder.preprocess(photo) for photo in PHOTOS]) / 127.5 - 1, expected, atol=1e-6)


@pytest.mark.parametrize("preset", ["default", "fast"])
def test_quantised_towers_agree_with_transformers(reference, preset):
    encoder = load_encoder(*name_encoder(None), preset)
    expected = expected_vectors(reference, encoder)
    for ours, theirs in zip(vectors(encoder), expected, strict=True):
        assert np.vecdot(ours, theirs).mean() > 0.99


@pytest.mark.parametrize("preset", ["default", "fast"])
def test_float_towers_equal_transformers_at_another_size(small_folder, preset):
    encoder = load_encoder(str(small_folder), None, preset)
    model = transformers.SiglipModel.from_pretrained(small_folder).eval()
    images, texts = expected_vectors(model, encoder)
    vision = towers.vision_tower(encoder.checkpoint, FloatLayers(), resolution=encoder.resolution)
    pixels = np.stack([encoder.preprocess(photo) for photo in PHOTOS])
    assert np.allclose(unit(ov.compile_model(vision, "CPU", FLOAT32)(pixels)[0][:, 0]), images, atol=1e-4)
    text = ov.compile_model(towers.text_tower(encoder.checkpoint, FloatLayers()), "CPU", FLOAT32)
    assert np.allclose(unit(text(encoder.checkpoint.word_vectors(encoder.tokenizer(TEXTS)))[0][:, 0]), texts, atol=1e-4)


def test_a_precision_that_disagrees_is_passed_over(small_folder, own_cache, monkeypatch, caplog):
    wrong_ranges = {"encoder.layers.0.self_attn.qkv": np.array([[90.0], [95.0], [99.0]]).repeat(48, axis=1)}
    working = list(prepare.precisions("none"))
    monkeypatch.setattr(prepare, "precisions", lambda name: [("broken", CalibratedInt8(wrong_ranges), {}), *working])
    encoder = load_encoder(str(small_folder), None, "default")
    with caplog.at_level(logging.INFO, "crosslens"):
        images, _ = vectors(encoder)
    assert "broken disagrees with float32" in caplog.text
    expected, _ = expected_vectors(transformers.SiglipModel.from_pretrained(small_folder).eval(), encoder)
    assert np.vecdot(images, expected).min() > 0.99


@pytest.mark.parametrize("name", ["graph.blob", "precision.json"])
def test_a_damaged_cache_is_rebuilt(small_folder, own_cache, name):
    before = load_encoder(str(small_folder), None, "default").encode_texts(TEXTS)
    (path,) = own_cache.glob(f"*/{name}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert np.array_equal(load_encoder(str(small_folder), None, "default").encode_texts(TEXTS), before)


def test_changed_weights_and_other_models_are_refused(small_folder, tmp_path):
    with pytest.raises(EncoderError, match="have changed"):
        load_encoder(str(small_folder), "another revision", "default")
    with pytest.raises(EncoderError, match="not a whole model"):
        load_encoder(str(tmp_path), None, "default")


WATCHED = """
import sys
sys.addaudithook(lambda event, args: event.startswith("socket.") and print("NETWORK", event, file=sys.stderr))
from crosslens.cli import main
try:
    main()
finally:
    print("LOADED", *{"torch", "transformers"} & set(sys.modules), file=sys.stderr)
"""


def test_the_main_job_opens_no_connection_and_needs_no_pytorch(encoder, tmp_path):
    for name, photo in zip(("cat", "astronaut", "coffee", "rocket"), PHOTOS, strict=True):
        photo.save(tmp_path / f"{len(name)}{name[0]}.jpg")
    # OpenVINO keeps quiet by itself under CI, which would hide a missing opt-out.
    hidden = ("CI", "OPENVINO_TELEMETRY_OPTOUT", "TF_BUILD", "JENKINS_URL")
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    for arguments in (["index", tmp_path], ["search", "eine Katze", "--json"]):
        run = subprocess.run([sys.executable, "-c", WATCHED, *arguments], env=env, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        assert "NETWORK" not in run.stderr
        assert run.stderr.endswith("LOADED\n")
    hits = json.loads(run.stdout)["hits"]
    assert Path(hits[0]["path"]).name == "3c.jpg"
    assert [hit["weak"] for hit in hits[1:]] == [True] * 3


def test_first_use_without_a_network_gives_one_line(tmp_path, photos):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "CROSSLENS_CACHE": str(tmp_path)}
    run = subprocess.run([sys.executable, "-m", "crosslens", "index", photos], env=env, capture_output=True, text=True)
    assert run.returncode == 1
    (line,) = run.stderr.splitlines()
    assert "Could not download" in line


@pytest.mark.parametrize("preset", ["default", "fast"])
def test_pytorch_and_openvino_give_the_same_vectors(small_folder, preset):
    small = load_encoder(str(small_folder), None, preset)
    pixels = [small.preprocess(photo) for photo in PHOTOS]
    in_torch = TorchEncoder(small, "cpu")
    assert np.sum(in_torch.encode_grid(pixels) * small.encode_grid(pixels), axis=2).min() > 0.99
    means = [one.encode_views(pixels, grid=False, regions=True)[1].means for one in (in_torch, small)]
    assert np.vecdot(*map(unit, means)).min() > 0.99
    assert np.sum(in_torch.encode_texts(TEXTS) * small.encode_texts(TEXTS), axis=1).min() > 0.99


@torch.no_grad()
def test_a_region_is_the_models_own_head_on_its_patches(small_folder):
    small = load_encoder(str(small_folder), None, "default")
    tower = small.tower("image")
    tokens = tower.tokens(torch.tensor(pixels := small.preprocess(PHOTOS[0])[None]))
    _, regions = small.encode_views(pixels, grid=False, regions=True)
    side = math.isqrt(tokens.shape[1])
    square = tokens.mT.unflatten(2, (side, side))
    around = torch.nn.functional.avg_pool2d(square, 3, 1, 1, count_include_pad=False)
    smoothed, layout = (0.7 * square + 0.3 * around).flatten(2).mT[0], regions.layouts.ravel()
    centres = torch.stack([smoothed[layout == number].mean(dim=0) for number in range(layout.max() + 1)])
    norm = tower.vision_model.post_layernorm
    expected = unit(tower.vision_model.head((centres * norm.weight + norm.bias)[:, None]).numpy())
    assert regions.means[0] == pytest.approx(expected.mean(axis=0), abs=0.01)
    decoded = regions.deviations(small.region_basis.shape[1])[0]
    assert np.vecdot(unit(decoded), unit((expected - expected.mean(axis=0)) @ small.region_basis)).mean() > 0.92


@torch.no_grad()
def test_naflex_checkpoints_run_at_their_square(small_folder, tmp_path):
    torch.manual_seed(0)
    text = json.loads((small_folder / "config.json").read_text())["text_config"]
    vision = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 3, "num_patches": 16, "patch_size": 8}
    model = transformers.Siglip2Model(
        transformers.Siglip2Config(text_config=text | {"model_type": "siglip2_text_model"}, vision_config=vision)
    ).eval()
    folder = shutil.copytree(small_folder, tmp_path / "naflex")
    model.save_pretrained(folder)
    naflex = load_encoder(str(folder), None, "default")
    pixels = [naflex.preprocess(photo) for photo in PHOTOS]
    inputs = transformers.Siglip2ImageProcessorPil(patch_size=8, max_num_patches=16)(pixels, return_tensors="pt")
    expected = unit(model.get_image_features(**inputs).pooler_output.numpy())
    for runner in (naflex, TorchEncoder(naflex, "cpu")):
        assert np.sum(runner.encode_pixels(pixels) * expected, axis=1).min() > 0.99


def test_a_tuned_siglip_is_served_as_it_was_trained(small_folder, tmp_path):
    collection = Collection()
    collection.index(labelled_folder(tmp_path / "photos", 60), encoder=small_folder)
    settings = {"hidden": 32, "width": 16, "epochs": 1, "encoder_rate": 3e-3, "encoder_epochs": 3, "drift": 0}
    searcher = collection._engine.searchers.get(collection.train("dscmr", finetune=1, settings=settings).name)
    tuned = searcher.encoder.load()
    original = collection._engine.searchers.encoder()
    for side, name in searcher.model.manifest.tuning._asdict().items():
        if side == "text":
            inputs = original.text_inputs(TEXTS)
            served, untuned = tuned.encode_texts(TEXTS), original.encode_texts(TEXTS)
        else:
            inputs = np.stack([original.preprocess(photo) for photo in PHOTOS])
            served, untuned = tuned.encode_pixels(inputs), original.encode_pixels(inputs)
        tower = original.tower(side).with_weights(weights_file(collection.path, name))
        trained = unit(tower(torch.tensor(inputs))[:, 0].numpy())
        assert np.vecdot(trained, served).min() > 0.995
        assert np.vecdot(trained, untuned).min() < 0.995
    baseline = collection.evaluate(searcher.model.manifest.name)["against_zero_shot"]["before"]
    zero_shot = collection.evaluate("zero-shot")
    assert baseline == pytest.approx(np.mean([zero_shot["image_to_text"]["map"], zero_shot["text_to_image"]["map"]]))


def test_a_model_saved_by_transformers_5_gives_the_same_vectors(encoder, small_folder, tmp_path):
    whole = hub.fetch(hub.DEFAULT_ENCODER, hub.DEFAULT_REVISION, ["tokenizer*", "special*"])
    images = transformers.SiglipImageProcessorPil.from_pretrained(whole)
    transformers.SiglipProcessor(images, transformers.AutoTokenizer.from_pretrained(whole)).save_pretrained(tmp_path)
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(small_folder / name)
    assert not {"tokenizer.model", "preprocessor_config.json"} & set(os.listdir(tmp_path))
    saved, original = (load_encoder(str(folder), None, "default") for folder in (tmp_path, small_folder))
    texts, words = [*TEXTS, "the <eos> tag", "\udcff"], ["paris", "table", "berta", "apple", "john", "qzxv"]
    assert saved.framing == original.framing
    assert saved.tokenizer(texts).tolist() == original.tokenizer(texts).tolist()
    assert list(map(saved.usual_case, words)) == list(map(original.usual_case, words))


@pytest.fixture
def mock_hub(small_folder, own_cache, tmp_path, monkeypatch):
    """Serves the small model under any name. `held_back` are the files that a download does not get to."""
    folder = tmp_path / ("c0ffee00" * 5)
    folder.mkdir()

    def snapshot_download(name, revision, allow_patterns):
        for path in small_folder.iterdir():
            if path.name not in snapshot_download.held_back and not (folder / path.name).exists():
                (folder / path.name).symlink_to(path)
        return folder

    snapshot_download.held_back = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    return snapshot_download


@pytest.mark.parametrize("lacking", ["model.safetensors", "tokenizer.model", "preprocessor_config.json"])
def test_a_stopped_download_is_finished(mock_hub, lacking):
    mock_hub.held_back = [lacking]
    with pytest.raises(EncoderError, match="it lacks"):
        load_encoder("someone/small", "c0ffee00" * 5, "default")
    mock_hub.held_back = []
    assert load_encoder("someone/small", "c0ffee00" * 5, "default").fits("a dog")


def test_a_branch_names_the_same_model_each_time(mock_hub):
    stored = load_encoder(*name_encoder("someone/small@main"), "default").spec
    assert choose_spec(stored, "someone/small@main", None) == stored
    with pytest.raises(EncoderError, match="cannot be mixed"):
        choose_spec(stored, f"someone/small@{'a' * 40}", None)


def test_a_gated_model_says_to_log_in(own_cache, monkeypatch):
    refusal = huggingface_hub.errors.GatedRepoError("401", response=mock.Mock(headers={}))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", mock.Mock(side_effect=refusal))
    with pytest.raises(EncoderError, match=r"Accept its terms .* `hf auth login`"):
        load_encoder("someone/gated", None, "default")


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="it needs an x86 processor")
def test_weights_that_can_overflow_are_not_tried_on_avx2(encoder):
    name = f"{encoder.checkpoint.fingerprint()}-vision-224"
    code = f"from crosslens.encoders.siglip.prepare import precisions; print(next(precisions({name!r}))[0])"
    run = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, capture_output=True, text=True
    )
    assert run.stdout.strip() == "int8 with 7-bit weights"
