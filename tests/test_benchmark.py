import h5py
import numpy as np
import pytest
import scipy.io

from tests.fakes import paint
from tests.worlds import FEATURE_CLASSES as CLASSES
from tests.worlds import IMAGES, ONE_HOT, TAGS, click_log, labelled_folder


@pytest.fixture
def features(tmp_path):
    np.savez(tmp_path / "f.npz", images=IMAGES, texts=TAGS, labels=CLASSES + 1)
    return tmp_path / "f.npz"


def test_paths_captions_and_pixels_in_mat_files_are_encoded(cli, tmp_path):
    names = np.array(["red", "green", "blue", "yellow"])[CLASSES]
    for number, name in enumerate(names):
        paint(tmp_path / "pictures" / f"{number}.png", name, seed=number)
    (folder := tmp_path / "mats").mkdir()
    scipy.io.savemat(folder / "index.mat", {"index": [f"C:\\maker\\{number}.png" for number in range(120)]})
    scipy.io.savemat(folder / "caption.mat", {"caption": [[name, f"so {name}"] for name in names]})
    scipy.io.savemat(folder / "label.mat", {"category": ONE_HOT})
    arguments = ("benchmark", folder, "--methods", "zero-shot", "--seeds", 1, "--json")
    assert cli(*arguments, "--images", tmp_path / "pictures")["methods"]["zero-shot"]["mean"]["mean"] == pytest.approx(
        1
    )
    with h5py.File(folder / "iall.mat", "w") as file:
        file["IAll"] = np.array([[220, 30, 30], [30, 200, 30], [30, 30, 220], [230, 230, 30]], np.uint8)[
            CLASSES, :, None, None
        ] * np.ones((8, 8), np.uint8)
    assert cli(*arguments)["methods"]["zero-shot"]["mean"]["mean"] == pytest.approx(1)


def test_tables_and_the_report(cli, features, tmp_path):
    arguments = (
        "benchmark",
        features,
        "--methods",
        "itq,dcmh",
        "--sweep",
        "bits=8,16",
        "--set",
        "epochs=0",
        "--seeds",
        2,
    )
    methods = cli(*arguments, "--json")["methods"]
    assert list(methods) == ["itq bits=8", "itq bits=16", "dcmh bits=8", "dcmh bits=16"]
    assert methods["itq bits=8"]["image_to_text"]["map"]["mean"] > 0.4
    assert methods["itq bits=8"]["mean"]["std"] > 0
    assert "itq bits=8 & " in cli(*arguments, "--latex").stdout
    run = ("benchmark", features, "--methods", "dcmh,cca", "--sweep", "bits=8", "--set", "patience=3", "--seeds", 1)
    cli(*run, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert all(title in page for title in ("Sweep of bits", "Hamming radius", "Losses", "AP by class", "t-SNE", "ROC"))
    assert "http" not in page.replace("base64", "").split("<img")[0]
    assert page.count("<img") == page.count('src="data:')


@pytest.mark.slow
def test_click_methods_are_scored_against_judgements(cli, tmp_path):
    (tmp_path / "queries").write_text("q\tlime style1\n")
    (tmp_path / "qrels").write_text("".join(f"q 0 {number}.png 1\n" for number in range(1, 150, 6)))
    names = "zero-shot,amc-image,amc-keywords-attention,late-fusion,bilinear,rcca,dssm-image,dssm-keywords"
    methods = cli(
        *("benchmark", labelled_folder(tmp_path / "shop"), "--methods", names, "--seeds", 1, "--json"),
        *(
            "--clicks",
            click_log(tmp_path / "log.tsv"),
            "--queries",
            tmp_path / "queries",
            "--qrels",
            tmp_path / "qrels",
        ),
        *("--set", "epochs=12", "--set", "learning_rate=0.02", "--set", "size=16"),
    )["methods"]
    untrained, *trained = (entry["mean"]["mean"] for entry in methods.values())
    assert untrained < 0.7 < min(trained)
