"""Encoders besides SigLIP on OpenVINO, and fine-tuning. Each is checked against the library that it comes from."""

import gzip
import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest
import skimage.data
import torch
import transformers
from PIL import Image

from crosslens import Collection
from crosslens.encoders import devices, load_encoder, name_encoder
from crosslens.encoders.base import grid_cells, unit
from crosslens.encoders.pytorch import encoder as on_gpu
from crosslens.encoders.pytorch.tower import Cut
from crosslens.encoders.word_vectors import read_word2vec
from crosslens.errors import EncoderError, ModelError
from crosslens.records import UNTUNED
from crosslens.training import loop
from tests import tiny_models
from tests.conftest import ids, sql
from tests.fakes import paint
from tests.worlds import click_log, labelled_folder

PHOTOS = [Image.fromarray(getattr(skimage.data, name)()) for name in ("chelsea", "astronaut", "rocket")]
TEXTS = ["a dog", "one red thing , one blue picture", "A tabby cat looks straight into the camera."]
QUICK = {"hidden": 64, "width": 32, "learning_rate": 0.01, "epochs": 15}
WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(("torch", "transformers", "onnxscript")))
from crosslens.cli import main
main()"""


def base_install(*arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def cosines(ours, theirs):
    return np.sum(ours * unit(theirs.detach().flatten(1).numpy() if torch.is_tensor(theirs) else theirs), axis=-1)


def opened(name, home):
    return load_encoder(*name_encoder(str(name)), "default", home=home)


def check_cuts(tower, inputs):
    inputs = torch.tensor(inputs)
    for count in (1, 2, 999):
        cut = Cut(tower, count)
        assert torch.allclose(cut.above(cut.below(inputs), inputs), tower(inputs)[:, 0], atol=1e-4)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {name: getattr(tiny_models, name)(folder / name) for name in ("resnet", "bert", "clip")}


@pytest.fixture(scope="module")
def indexed_pair(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    Collection(folder / "collection").index(
        labelled_folder(folder / "photos"), encoder=f"{tiny['resnet']}+{tiny['bert']}"
    )
    return folder


@pytest.fixture
def pair(indexed_pair, tmp_path):
    return Collection(shutil.copytree(indexed_pair / "collection", tmp_path / "collection"))


@torch.no_grad()
@pytest.mark.slow
def test_resnet_and_minilm_agree_with_transformers(tmp_path):
    names = "microsoft/resnet-50", "sentence-transformers/all-MiniLM-L6-v2"
    encoder = opened("+".join(names), tmp_path)
    views = encoder.encode_grid([encoder.preprocess(photo) for photo in PHOTOS])
    inputs = transformers.AutoImageProcessor.from_pretrained(names[0])(PHOTOS, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(names[0])(**inputs)
    assert cosines(views[:, 0], expected.pooler_output).min() > 0.98
    assert cosines(views[:, 9], expected.last_hidden_state.flatten(2)[..., grid_cells(7)[8]].mean(dim=2)).min() > 0.95
    tokens = transformers.AutoTokenizer.from_pretrained(names[1])(TEXTS, padding=True, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(names[1])(**tokens).last_hidden_state
    assert (
        cosines(encoder.encode_texts(TEXTS), (states * tokens["attention_mask"][..., None]).sum(dim=1)).min() > 0.9999
    )
    assert (encoder.fits("word " * 254), encoder.fits("word " * 255)) == (True, False)
    assert [len(encoder.tower(side).blocks) for side in ("image", "text")] == [16, 6]


@torch.no_grad()
def test_clip_indexed_through_pytorch_is_searched_by_the_base_install(tiny, photos, tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(on_gpu, "gpus", lambda: ["cuda"])
    monkeypatch.setattr(
        on_gpu, "TorchEncoder", lambda base, device, real=on_gpu.TorchEncoder: made.append(device) or real(base, "cpu")
    )
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(devices, "_WORTH_STARTING", 1)
    (collection := Collection()).index(photos, encoder=(folder := shutil.copytree(tiny["clip"], tmp_path / "clip")))
    assert made == ["cuda"]
    encoder, model = collection._engine.searchers.encoder(), transformers.CLIPModel.from_pretrained(folder)
    images = transformers.AutoImageProcessor.from_pretrained(folder)(
        [Image.open(item.path) for item in collection.items()], return_tensors="pt"
    )
    expected = model(
        **images, **transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    )
    assert cosines(encoder.encode_texts(TEXTS), expected.text_embeds).min() > 0.9999
    check_cuts(encoder.tower("text"), encoder.text_inputs(TEXTS))
    check_cuts(encoder.tower("image"), np.stack([encoder.preprocess(photo) for photo in PHOTOS]))
    shutil.rmtree(folder)
    hits = base_install("search", TEXTS[0], "--mode", "visual", "-c", collection.path.rename(tmp_path / "moved"))[
        "hits"
    ]
    scores = [hit["score"] for hit in sorted(hits, key=lambda hit: hit["key"])]
    assert scores == pytest.approx((expected.image_embeds @ expected.text_embeds[0]).tolist(), abs=0.02)


def test_wrong_encoders_and_devices_are_named(tiny, photos, pair):
    for options, message in [
        ({"encoder": tiny["resnet"]}, "IMAGE\\+TEXT"),
        ({"encoder": f"{tiny['bert']}+{tiny['resnet']}"}, "Cannot use"),
        ({"encoder": f"{tiny['resnet']}+absent.bin"}, "no model at"),
        ({"encoder": tiny["clip"], "preset": "fast"}, "Only SigLIP"),
    ]:
        with pytest.raises(EncoderError, match=message):
            Collection(photos.parent / "new").index(photos, **options)
    for device in ("gpu", "cuda:99"):
        with pytest.raises(EncoderError, match="device"):
            pair.index(photos, device=device)


def test_a_pair_must_be_trained_before_it_searches_across(pair, indexed_pair):
    for crossing in (lambda: pair.search("red"), lambda: pair.search(like="0.png", target="texts"), pair.evaluate):
        with pytest.raises(ModelError, match="crosslens train"):
            crossing()
    assert pair.search("red", mode="keyword")[0].captions[0].startswith("red")
    assert pair.search(image=indexed_pair / "photos" / "7.png")[0].captions[0].startswith("green")
    report = pair.train("dscmr", settings=QUICK)
    assert report.activated
    assert report.test.before < 0.5 < 0.9 < report.test.after
    assert {hit.labels[0] for hit in pair.search("one green picture", mode="visual")} == {"cool"}
    assert {hit.labels[0] for hit in pair.search(like="0.png", target="texts")} == {"warm"}


def test_a_damaged_export_is_made_again(pair):
    (graph,) = pair.path.glob("encoders/*-text/graph.onnx")
    expected = pair.search("red", target="texts")
    graph.write_bytes(graph.read_bytes()[:1000])
    assert Collection(pair.path).search("red", target="texts") == expected


def test_a_file_that_changed_since_indexing_is_not_encoded_under_the_old_item(collection, photos):
    collection.index(photos)
    paint(photos / "r.png", "white")
    collection._engine.fill_in_grid(UNTUNED)
    assert collection._engine.searchers.snapshot().vectors.grid_of(np.arange(1, 4))[1].tolist() == [1, 1, 0]


@pytest.mark.slow
def test_clicks_alone_give_a_pair_its_shared_space(pair, tmp_path):
    (log := click_log(tmp_path / "log.tsv")).write_text(log.read_text().replace("lime", "green"))
    assert pair.train(clicks=log).activated
    assert {hit.captions[0].split()[0] for hit in pair.search("green style1")} == {"green"}


@pytest.mark.slow
def test_fine_tuning_resumes_serves_without_torch_and_rolls_back(pair, indexed_pair, tmp_path, monkeypatch):
    def train(collection):
        return collection.train(
            "dscmr", finetune=2, settings=QUICK | {"epochs": 1, "encoder_epochs": 3, "encoder_rate": 1e-3}
        )

    whole, epochs = Collection(shutil.copytree(pair.path, tmp_path / "whole")), []
    before, train_epoch = pair._engine.searchers.snapshot().images.vectors[:].copy(), loop._train_epoch

    def stopping(method, optimiser):
        epochs.append(type(method).__name__)
        if epochs.count("EndToEnd") == 2 and epochs[-1] == "EndToEnd":
            raise KeyboardInterrupt
        return train_epoch(method, optimiser)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_train_epoch", stopping)
        with pytest.raises(KeyboardInterrupt):
            train(pair)
        assert pair.models.active == "zero-shot"
        assert train(pair).activated
    assert epochs.count("EndToEnd") == 4  # one, the stopped one, and the two that were left
    train(whole)
    tuning = pair.models.manifests()[-1].tuning
    assert all(tuning)
    assert tuning == whole.models.manifests()[-1].tuning
    assert not np.allclose(pair._engine.searchers.get().snapshot.images.vectors[:], before, atol=1e-3)
    base_install("index", paint(tmp_path / "new" / "new.png", "blue", seed=999).parent, "-c", pair.path)
    hits = base_install("search", "blue thing", "--mode", "visual", "-k", 151, "-c", pair.path)["hits"]
    scores = {hit["id"]: hit["score"] for hit in hits}
    assert scores["new.png"] == pytest.approx(scores["2.png"], abs=0.02)  # another blue one
    assert ids(pair.search(like="3.png")) == ids(pair.search(like="3.png", model="zero-shot"))
    pair.export(tmp_path / "out.parquet")
    exported = pyarrow.parquet.read_table(tmp_path / "out.parquet")["vector"].to_pylist()
    assert np.array_equal(exported[:-1], before[1:])
    emptied = pair.copy(tmp_path / "emptied")
    for source in emptied.sources():
        emptied.remove(source.name)
    emptied.index(tmp_path / "new", encoder=pair.encoder.name)
    assert emptied.search("blue thing", mode="visual")[0].score == pytest.approx(scores["new.png"], abs=1e-3)
    pair.models.use("previous")
    assert np.array_equal(pair._engine.searchers.get().snapshot.images.vectors[:-1], before)
    pair.models.remove("dscmr-1")
    assert not list((pair.path / "weights").iterdir())
    assert sql(pair, "SELECT space FROM vectors UNION SELECT space FROM text_vectors") == [(1,)]


@pytest.mark.parametrize("name", ["words.bin", "WORDS.BIN.GZ", "words.txt", "words.vec.gz"])
@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_word2vec_files_are_read_in_each_layout(tmp_path, name, ending):
    words, vectors = ["Dog", "café", "a\u00a0b"], np.array([[0.5, -1], [2, 1e-3], [0, 0]], "<f4")
    vectors.view("u1")[2, :2] = list(b" \n")  # bytes that also end a word and a row
    rows = [
        vector.tobytes() + ending if "bin" in name.lower() else f"{vector[0]!s} {vector[1]!s} \r\n".encode()
        for vector in vectors
    ]
    body = b"".join(word.encode() + b" " + row for word, row in zip(words, rows, strict=True))
    packed = gzip.compress if name.lower().endswith("gz") else bytes
    (path := tmp_path / name).write_bytes(packed(b"3 2\n" + body))
    for limit in (2, 9):
        read_words, read_vectors = read_word2vec(str(path), limit)
        assert read_words == words[:limit]
        assert np.array_equal(read_vectors, vectors[:limit])
    path.write_bytes(packed(b"4 2\n" + body))
    with pytest.raises(ValueError, match="4 vectors of 2"):
        read_word2vec(str(path), 9)


@pytest.mark.slow
def test_a_sentence_cnn_trains_with_the_method(tiny, indexed_pair, tmp_path):
    encoder = f"{tiny['resnet']}+{tiny_models.word2vec(tmp_path / 'words.bin')}"
    (collection := Collection()).index(indexed_pair / "photos", encoder=encoder)
    assert collection.train("blend").test.after > 0.9
    assert [bool(name) for name in collection.models.manifests()[-1].tuning] == [False, True]
    tuned = collection._engine.searchers.get().encoder.load()
    assert tuned.encode_texts(["RED", TEXTS[2]])[0] == pytest.approx(tuned.encode_texts(["red"])[0], abs=1e-5)
    assert {hit.labels[0] for hit in collection.search("white thing 1000", mode="visual")} == {"plain"}


@pytest.mark.slow
def test_a_recipe_runs_its_papers_protocol(tiny, indexed_pair):
    options = ["--encoder", f"{tiny['resnet']}+bag-of-words", "--methods", "qdcmh", "--bits", 16, "--seeds", 1]
    options += ["--test-size", 30, "--train-size", 100]
    options += [f"--set={one}" for one in ("epochs=2", "encoder_epochs=1", "margin=0.6", "second_margin=0")]
    command = [sys.executable, "-m", "crosslens", "benchmark", indexed_pair / "photos", "--recipe", "qdcmh", *options]
    found = subprocess.run([*map(str, command), "--json"], capture_output=True, text=True)
    assert found.returncode == 0, found.stderr
    (settings,) = json.loads(found.stdout)["methods"]["qdcmh"]["settings"]
    assert (settings["finetune"], settings["bits"]) == (999, 16)


@torch.no_grad()
@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "vgg19", "torchvision/alexnet"])
def test_timm_and_torchvision_backbones(name, tmp_path, monkeypatch):
    """VGG-19 and AlexNet have random weights here."""
    timm = pytest.importorskip("timm", reason="the timm extra is not installed")
    import torchvision

    torch.manual_seed(0)
    if name == "torchvision/alexnet":
        model = torchvision.models.alexnet().eval()
        monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: model.state_dict())
        transform = torchvision.models.AlexNet_Weights.IMAGENET1K_V1.transforms()
        expected = model.classifier[:-1](model.features(torch.stack(list(map(transform, PHOTOS)))).flatten(1))
    else:
        model = timm.create_model(name.removeprefix("timm/"), pretrained=name != "vgg19").eval()
        if name == "vgg19":
            timm.models._hub.save_for_hf(model, name := tmp_path / "vgg", safe_serialization=True)
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        expected = model.forward_head(
            model.forward_features(torch.stack(list(map(transform, PHOTOS)))), pre_logits=True
        )
    encoder = opened(f"{name}+bag-of-words", tmp_path)
    pixels = [encoder.preprocess(photo) for photo in PHOTOS]
    assert cosines(encoder.encode_pixels(pixels), expected).min() > 0.98
    check_cuts(encoder.tower("image"), np.stack(pixels))
