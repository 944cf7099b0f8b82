"""The layouts in which the field ships its features."""

import h5py
import numpy as np
import pytest
import scipy.io

from crosslens.errors import SourceError
from crosslens.sources.features import holds_features, read_features
from tests.worlds import FEATURE_CLASSES as CLASSES
from tests.worlds import IMAGES, ONE_HOT, TAGS

TRAIN, TEST = slice(100), slice(100, None)


def in_splits(train_names, test_names, labels=ONE_HOT):
    parts = ((train_names, TRAIN), (test_names, TEST))
    return {
        name: array[rows]
        for names, rows in parts
        for name, array in zip(names.split(), (IMAGES, TAGS, labels, labels), strict=False)
    }


def saved(path, arrays):
    if path.suffix == ".mat":
        scipy.io.savemat(path, arrays)
    elif path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


LAYOUTS = {
    "srlch.mat": in_splits("I_tr T_tr L_tr", "I_te T_te L_te", CLASSES[:, None] + 1),
    "xmedia.mat": in_splits("I_tr_CNN T_tr_BOW trImgCat trTxtCat", "I_te_CNN T_te_BOW teImgCat teTxtCat", CLASSES + 1),
    "ucch.mat": in_splits("VDatabase YDatabase databaseL", "VTest YTest testL"),
    "mrl.h5py": in_splits(
        "train_imgs_deep train_text train_imgs_labels train_texts_labels",
        "test_imgs_deep test_text test_imgs_labels test_texts_labels",
        CLASSES,
    ),
    "nrch.h5": in_splits("ImgTrain TagTrain LabTrain", "ImgQuery TagQuery LabQuery")
    | in_splits("ImgDataBase TagDataBase LabDataBase", "")
    | {"FLabTrain": ONE_HOT[TRAIN][::-1]},
    "struct.mat": {
        "data": {"X1": IMAGES.T, "X2": TAGS.T, "Y": ONE_HOT.T}
        | {"split": {"ind_train": np.arange(1, 101), "ind_test": np.arange(101, 121)}}
    },
    "groups.h5": in_splits("train/images train/texts train/labels", "test/images test/texts test/labels"),
    "whole.h5": {"XAll": IMAGES.T, "YAll": TAGS.T, "LAll": ONE_HOT.T, "split": ["Train"] * 100 + ["query"] * 20},
}


def check_whole(found):
    rows = np.argsort([split == "test" for split in found.splits], kind="stable")
    assert np.allclose(found.images[rows], IMAGES)
    assert np.array_equal(found.texts[rows], TAGS)
    assert np.array_equal(found.labels[rows], ONE_HOT)
    assert sorted(found.splits) == ["test"] * 20 + ["train"] * 100


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_reads_alike(tmp_path, name):
    check_whole(read_features(saved(tmp_path / name, LAYOUTS[name])))
    assert holds_features(tmp_path)


def test_dscmrs_six_files_read_alike(tmp_path):
    for name, array in in_splits("train_img train_txt train_img_lab", "test_img test_txt test_img_lab").items():
        saved(tmp_path / f"{name}.mat", {name: array})
    check_whole(read_features(tmp_path))


def test_rival_or_unknown_arrays_are_named_by_the_user(tmp_path):
    arrays = in_splits("I_tr_CNN words_tr a", "I_te_CNN words_te b") | {"I_tr_BOW": TAGS[TRAIN]}
    path = saved(tmp_path / "f.npz", arrays)
    with pytest.raises(SourceError, match="Both I_tr_CNN and I_tr_BOW"):
        read_features(path)
    found = read_features(path, {"images": "I_*_CNN", "texts": "words_*", "train.labels": "a", "test.labels": "b"})
    check_whole(found)
    assert found.unused == ["I_tr_BOW"]


def test_a_database_is_the_gallery_whatever_trains(tmp_path):
    arrays = in_splits("I_tr T_tr L_tr", "I_te T_te L_te")
    others = np.r_[30:100, 40]
    images = np.r_[IMAGES[others], -IMAGES[:5]]
    arrays |= {"I_db": images, "T_db": TAGS[np.r_[others, :5]], "L_db": ONE_HOT[np.r_[others, :5]]}
    found = read_features(saved(tmp_path / "f.npz", arrays))
    assert sorted(found.images[found.database, 0]) == pytest.approx(sorted(images[:, 0]))
    assert found.splits.count("train") == 100


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES[:-1]}, "row counts.*119×9"),
        ({"images": np.where(np.arange(120)[:, None] == 6, np.nan, IMAGES)}, "NaN.*row 7"),
        ({}, "no array of images"),
        ({"images": IMAGES, "split": np.arange(120) % 2}, "a split called '0'"),
        ({"images": IMAGES, "idx_train": np.arange(200)}, "do not have"),
    ],
)
def test_bad_features(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", texts=TAGS, labels=CLASSES, **arrays)
    with pytest.raises(SourceError, match=message):
        read_features(tmp_path / "bad.npz")


def test_real_feature_files(data):
    later, original, struct = (read_features(data / f"features/wikipedia{end}") for end in ("", "-original", "-struct"))
    assert (later.images.shape, later.texts.shape, later.splits.count("test")) == ((2866, 128), (2866, 10), 693)
    assert np.array_equal(original.labels.sum(axis=0), later.labels.sum(axis=0))
    assert original.label_names[:2] == ["art", "biology"]
    assert (struct.texts.shape, struct.labels.shape, struct.splits.count("test")) == ((2866, 100), (2866, 10), 693)
    with pytest.raises(SourceError, match=r"\(train\) has no array of images"):
        read_features(data / "features/dscmr-pascal")
