"""Groups, folds and the split's own seed."""

import csv
import shutil
from collections import Counter

import numpy as np
import pytest
from conftest import write_blobs
from PIL import Image
from programs import TINY

selection = pytest.importorskip("sklearn.model_selection")


def write_patients(folder, patients, classes, seed=0):
    """Each patient has slices mostly of one class. Returns (file, class, patient) for each."""
    chance = np.random.default_rng(seed)
    samples = []
    for patient in range(patients):
        for number in range(chance.integers(2, 16)):
            label = patient % classes if chance.random() < 0.7 else chance.integers(classes)
            name = f"c{label}/p{patient}/patient{patient}_slice{number}.png"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(chance.integers(0, 255, (8, 8), "u1")).save(folder / name)
            samples.append((name, int(label), patient))
    return samples


@pytest.fixture
def held_out(train):
    def run(*words, config="mnist.yaml"):
        shutil.rmtree(train.folder / "run", ignore_errors=True)
        run.log = train(*TINY, "train.max_steps=1", "run.dir=run", *words, config=config).stderr
        with (train.folder / "run/held_out.csv").open(encoding="utf-8-sig") as table:
            return {row["file"].split("/data/")[-1] for row in csv.DictReader(table)}

    return run


def imbalance(folds, labels):
    """What StratifiedGroupKFold minimises: the spread of each class's fractions over the folds."""
    totals = np.bincount(labels)
    return np.std(
        [np.bincount(labels[fold], minlength=len(totals)) / totals for fold in folds], 0
    ).mean()


@pytest.mark.parametrize(("patients", "classes"), [(12, 2), (40, 3), (150, 8)])
def test_folds_keep_groups_whole_and_balance_classes(held_out, tmp_path, patients, classes):
    names, labels, groups = map(
        np.array, zip(*write_patients(tmp_path / "data", patients, classes), strict=True)
    )
    words = ["data.root=data", "data.group=folder", "data.folds=5"]
    folds = [np.isin(names, list(held_out(*words, f"data.fold={fold}"))) for fold in range(5)]
    assert (np.sum(folds, 0) == 1).all()
    assert not any(set(groups[fold]) & set(groups[~fold]) for fold in folds)
    theirs = [fold for _, fold in selection.StratifiedGroupKFold(5).split(names, labels, groups)]
    print(imbalance(folds, labels), "beside", imbalance(theirs, labels))
    assert imbalance(folds, labels) <= imbalance(theirs, labels) + 1e-9


def test_folds_without_groups_are_stratified(held_out, tmp_path):
    samples = write_patients(tmp_path / "data", 20, 3)
    folds = [held_out("data.root=data", "data.folds=3", f"data.fold={n}") for n in range(3)]
    assert sorted(name for fold in folds for name in fold) == sorted(name for name, *_ in samples)
    counts = np.array(
        [[Counter(name[:2] for name in fold)[f"c{n}"] for n in range(3)] for fold in folds]
    )
    assert np.ptp(counts, 0).max() <= 1 and np.ptp(counts.sum(1)) <= 1


def test_a_column_a_folder_and_a_pattern_name_groups(held_out, tmp_path):
    samples = write_patients(tmp_path / "data", 30, 2)
    rows = "".join(f"{name},{label},{patient}\n" for name, label, patient in samples)
    (tmp_path / "data/list.csv").write_text("file,label,patient\n" + rows)
    for root, group in [
        ("data/list.csv", "patient"),
        ("data/list.csv", "folder"),
        ("data", r"name:patient(\d+)"),
    ]:
        names = held_out(f"data.root={root}", f"data.group={group}", "data.val_fraction=0.2")
        sides = {(patient, name in names) for name, _, patient in samples}
        assert len(sides) == 30
        assert len(names) == pytest.approx(0.2 * len(samples), rel=0.15)
        assert "groups, such as" not in held_out.log


def test_masks_have_groups_too(held_out, tmp_path):
    write_blobs(tmp_path / "data", 40)
    words = ["data.root=data", r"data.group=name:(\d)\.png", "data.folds=2", "data.image_size=32"]
    folds = [held_out(*words, f"data.fold={n}", config="unet.yaml") for n in range(2)]
    assert len(folds[0] | folds[1]) == 40
    assert not {name[-5] for name in folds[0]} & {name[-5] for name in folds[1]}


def test_the_split_has_a_seed_of_its_own(held_out, digits):
    root = f"data.root={digits}"
    first = held_out(root, "seed=1")
    assert "groups, such as" not in held_out.log
    assert held_out(root, "seed=2") != first
    assert held_out(root, "seed=2", "data.split_seed=1") == first


def test_groups_that_a_random_split_cuts_are_pointed_out(held_out, tmp_path):
    write_patients(tmp_path / "data", 20, 2)
    held_out("data.root=data")
    assert "set data.group=folder" in held_out.log
    for file in list((tmp_path / "data").glob("*/*/*.png")):
        file.rename(file.parents[1] / file.name)
    held_out("data.root=data")
    assert "data.group=name:" in held_out.log
    held_out("data.root=data", "data.group=none")
    assert "groups, such as" not in held_out.log


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["data.group=name:(x"], "not a regular expression"),
        (["data.group=name:scan"], "finds no group for"),
        (["data.group=patient"], "names the column `patient`"),
        (["data.group=folder", "data.folds=9"], "needs at least 9 groups"),
        (["data.folds=3", "data.fold=3"], "must be below `data.folds`"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(train, tmp_path, words, said):
    write_patients(tmp_path / "data", 6, 2)
    assert said in train(*TINY, "data.root=data", *words, code=2).stderr


def test_a_group_on_both_sides_of_the_datas_own_split_is_refused(train, tmp_path):
    for split in ("train", "val"):
        write_patients(tmp_path / "data" / split, 6, 2)
    assert "is in both" in train(*TINY, "data.root=data", "data.group=folder", code=2).stderr
