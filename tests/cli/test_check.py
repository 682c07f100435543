"""`ferry check` finds the faults that a dataset has, and no others."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from conftest import ROOT, write_blobs
from make_cases import folders, picture, save, write
from PIL import Image

REAL_DATA = ROOT.parent / "shared/data"


@pytest.fixture
def check(train, tmp_path):
    """The kinds that have cases, each with its files relative to the root."""

    def run(root, *words, code=1):
        train.ferry("check", f"data.root={root}", "--out", "out", *words, code=code)
        text = (tmp_path / "out/check.json").read_text().replace(f"{root}/", "")
        result = json.loads(text)
        del result["warnings"]
        return {kind: cases for kind, cases in result.items() if cases and isinstance(cases, list)}

    return run


def files(cases):
    return [case["file"] for case in cases]


def pairs(cases):
    return {(case["file"], case["original"]) for case in cases}


def test_each_kind_of_fault_is_named(check, tmp_path):
    root = tmp_path / "data"
    folders(root / "train", ending="jpg")
    folders(root / "val", ending="jpg", count=4)
    shutil.copy(root / "train/cat/00.jpg", root / "val/cat/copy.jpg")
    shutil.copy(root / "train/cat/01.jpg", root / "train/dog/<b>.jpg")
    (root / "train/dog/cut.jpg").write_bytes((root / "train/dog/00.jpg").read_bytes()[:700])
    save(np.full((64, 64, 3), 200, np.uint8), root / "val/dog/grey.jpg")
    line = np.full((800, 800), 255, np.uint8)
    line[400, 400] = 200
    save(line, root / "train/dog/dot.png")
    save(picture(0)[:8], root / "train/owl/banner.png")
    found = check(root)
    assert files(found.pop("unreadable")) == ["train/dog/cut.jpg"]
    assert ("val/cat/copy.jpg", "train/cat/00.jpg") in pairs(found.pop("across_splits"))
    assert pairs(found.pop("conflicting_labels")) == {("train/dog/<b>.jpg", "train/cat/01.jpg")}
    assert files(found.pop("blank")) == ["val/dog/grey.jpg"]
    assert files(found.pop("odd_sizes")) == ["train/dog/dot.png", "train/owl/banner.png"]
    assert [case["detail"] for case in found.pop("rare_classes")] == ["`owl` has 1 training image"]
    assert not found
    page = (tmp_path / "out/check.html").read_text()
    assert page.count("<img") >= 8
    assert "<b>.jpg" not in page


def test_mask_faults_are_named(check, tmp_path):
    root = write_blobs(tmp_path / "data", 20)
    assert not check(root, "--config", "unet.yaml", code=0)
    for file in root.glob("masks/*"):
        save(np.array(Image.open(file)) // 255, file)
    save(np.zeros((16, 20), np.uint8), root / "masks/1.png")
    (root / "masks/2.png").write_bytes(b"")
    save(np.full((32, 40), 255, np.uint8), root / "masks/3.png")
    shutil.copy(root / "images/4.png", root / "images/5.png")
    found = check(root, "--config", "unet.yaml", "data.val_fraction=0")
    assert files(found["wrong_masks"]) == ["images/1.png", "images/2.png"]
    assert files(found["ignored_masks"]) == ["images/3.png"]
    assert pairs(found["conflicting_labels"]) == {("images/5.png", "images/4.png")}


def test_copies_with_other_tags_conflict(check, tmp_path):
    for index in range(12):
        save(picture(index % 2, 40), tmp_path / f"data/{index}.png")
    save(Image.open(tmp_path / "data/0.png"), tmp_path / "data/11.png", compress_level=0)
    write(
        tmp_path / "data/labels.csv",
        "file,a,b",
        *(f"{i}.png,{i % 2},{1 - i % 2}" for i in range(12)),
    )
    found = check(tmp_path / "data", "--config", "multilabel.yaml", "data.val_fraction=0")
    assert [set(pair) for pair in pairs(found["conflicting_labels"])] == [{"0.png", "11.png"}]


def test_nothing_is_written_into_the_dataset(train, tmp_path):
    folders(tmp_path / "data")
    assert (
        "outside the dataset"
        in train.ferry("check", "data.root=data", "--out", "data", code=2).stderr
    )


def test_mnist_has_no_faults(train):
    assert train.ferry("check", "--config", "mnist.yaml").stdout.endswith(": no faults\n")


def test_resized_and_recompressed_copies_of_photos_are_found(check, tmp_path):
    if not (REAL_DATA / "flowers.tar").exists():
        pytest.skip("needs flowers.tar")
    with tarfile.open(REAL_DATA / "flowers.tar") as tar:
        tar.extractall(tmp_path / "data")
    root = next(tmp_path.glob("data/**/train")).parent
    before = pairs(check(root, code=0).get("across_splits", []))
    planted = set()
    for index, file in enumerate(sorted(root.glob("train/*/*"))[7::25]):
        image = Image.open(file)
        scale = (1, 0.5, 0.7, 1.6, 0.35)[index % 5]
        resampling = (Image.BICUBIC, Image.BILINEAR, Image.LANCZOS)[index % 3]
        copy = image.resize([round(side * scale) for side in image.size], resampling)
        name = f"val/{file.parent.name}/copy{index}.{'webp' if index % 4 == 3 else 'jpg'}"
        copy.save(root / name, quality=30 if scale == 1 else 70)
        planted.add((name, str(file.relative_to(root))))
    found = pairs(check(root)["across_splits"]) - before
    assert len(planted) == 20
    assert found <= planted
    assert len(found) >= 19
