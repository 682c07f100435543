"""Datasets as people have them: each is read rightly, or the log says what may be wrong."""

import json
import re

import numpy as np
import pytest
from conftest import write_blobs
from make_cases import CASES, folders, picture, save, write
from PIL import Image


@pytest.fixture
def preview(train):
    """The log of `ferry preview`, and the label of each file that it shows."""

    def run(root, *words, config="mnist.yaml", code=0):
        done = train.ferry("preview", "--config", config, f"data.root={root}", *words, code=code)
        rows = [line.split("\t") for line in done.stdout.splitlines()]
        return done.stderr, {name.rsplit("/", 1)[1]: label for _, label, name in rows}

    return run


@pytest.fixture
def case(preview, tmp_path):
    def run(name, *words, code=0):
        if not (tmp_path / "data").exists():
            CASES[name](tmp_path / "data")
        config = "unet.yaml" if name.startswith("seg_") else "mnist.yaml"
        root = tmp_path / ("data/data.zip" if name.startswith("zip_") else "data")
        return preview(root, *words, config=config, code=code)

    return run


def mask_classes(log):
    return re.findall(r"(?:; |, )([^,;:]+): [\d.e-]+%", re.search("^masks .*", log, re.M)[0])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("val_copied_from_train", "is a copy of"),
        ("folds", "fold_0, fold_1, fold_2, which seem to be parts"),
        ("masks_in_class_folders", "training images seem to be masks"),
        ("multi_label_list", "use multilabel.yaml"),
        ("official_split_file", "train_test_split.txt is not used"),
        ("rare_class", "so accuracy says little"),
        ("mixed_depth", "come out nearly black"),
        ("tiff_alpha_band", "seems to be a band of data.*data.channels=4"),
        ("wide_images", "cuts away the ends.*augment.crop=letterbox"),
        ("seg_exif_half_turn", "turned by its EXIF orientation.*data.turn_masks"),
        ("labels_in_names", "taken from file names"),
        ("seg_second_masks", r"\)_mask_1.png is left out"),
        ("seg_stray_colours", "5 colours have only a few scattered pixels.*03.png"),
        ("seg_instance_ids", "may number objects"),
        ("seg_mask_in_alpha", "their transparency gives two"),
        ("seg_cutout_masks", "their transparency gives two"),
    ],
)
def test_a_doubtful_reading_gets_a_warning(case, name, words):
    assert re.search(f"^warning: .*{words}", case(name)[0], re.M)


@pytest.mark.parametrize(
    ("name", "label_of"),
    [
        ("labels_in_names", lambda file: file.split(".")[0]),
        ("one_hot_list", lambda file: ("MEL", "NV", "BCC")[int(file[3:-4]) % 3]),
        ("list_beside_image_parts", lambda file: ("cat", "dog")[int(file[3:-4]) % 2]),
    ],
)
def test_labels_are_found(case, name, label_of):
    labels = case(name)[1]
    assert len(labels) > 20
    assert labels == {file: label_of(file) for file in labels}


def test_a_rare_class_is_validated_on(case):
    assert "defect" in case("rare_class", "--val")[1].values()


def test_tiny_imagenets_list_labels_its_validation_split(case):
    log, labels = case("tiny_imagenet", "--val")
    assert labels == {f"val_{i}.JPEG": f"n0{i % 2 + 1}" for i in range(10)}
    assert "warning" not in log


@pytest.mark.parametrize(
    ("name", "encoding", "classes"),
    [
        ("list_in_cp1251", "cp1251", {"кошка", "собака"}),
        ("zip_gbk", "gbk", {"猫", "狗"}),
        ("zip_gbk_rare_characters", "gbk", {"貓", "陰謀"}),
        ("zip_shift_jis", "cp932", {"表", "裏"}),
    ],
)
def test_a_code_page_is_found_or_can_be_named(case, name, encoding, classes):
    log, labels = case(name)
    assert set(labels.values()) == classes or re.search("^warning: .*data.encoding", log, re.M)
    log, labels = case(name, f"data.encoding={encoding}")
    assert set(labels.values()) == classes
    assert "warning" not in log


def test_western_letters_are_not_taken_for_chinese(preview, listed):
    root = listed("file,label", lambda i: f"p{i}.jpg,{('Größe', 'Farbe')[i % 2]}")
    (root / "labels.csv").write_bytes((root / "labels.csv").read_text().encode("cp1252"))
    assert set(preview(root)[1].values()) == {"Größe", "Farbe"}


def test_a_zip_in_deflate64_says_to_extract_it(case):
    assert re.search("64.*\nhint: extract", case("zip_deflate64", code=2)[0])


def test_pets_has_its_classes_in_file_names(preview, tmp_path):
    CASES["seg_pets"](tmp_path / "data")
    for index in range(20):
        save(picture(1), tmp_path / f"data/images/Maine_Coon_{index}.jpg")
    assert set(preview(tmp_path / "data")[1].values()) == {"breed", "Maine_Coon"}


def test_masks_in_class_folders_can_be_ignored(case):
    log, _ = case("masks_in_class_folders", "data.ignore=[masks]")
    assert "36 images for training" in log
    assert "warning" not in log


def test_classes_named_like_parts_stay_classes_beside_a_list(preview, tmp_path):
    folders(tmp_path / "data", names=("part_1", "part_2"))
    write(tmp_path / "data/prices.csv", "part,price", "part_1,3", "part_2,5")
    log, labels = preview(tmp_path / "data")
    assert set(labels.values()) == {"part_1", "part_2"}
    assert "seem to be parts" in log


def test_a_test_split_with_one_unknown_folder_is_left_out(case):
    log, _ = case("unlabelled_test_in_subfolder")
    assert "2 classes, 36 images for training, 4 for validation (held out)" in log
    assert "warning" not in log


@pytest.mark.parametrize(
    ("name", "words", "classes"),
    [
        ("seg_carvana", [], ["background", "foreground"]),
        ("seg_drive", [], ["background", "foreground"]),
        ("seg_exif_quarter_turn", [], ["background", "foreground"]),
        ("seg_int32_tiff", [], ["0", "1", "2"]),
        ("seg_palette_tiff", [], ["background", "cat", "dog", "owl"]),
        ("seg_pets", [], ["1", "2", "3"]),
        ("seg_pets_with_names", [], ["pet (1)", "background (2)", "border (3)"]),
        ("seg_sparse_16_bit", [], ["100", "200", "7100"]),
        ("seg_zero_is_void", ["data.ignore_index=0"], ["1", "2", "3"]),
        ("seg_roboflow", [], ["background", "cat", "dog"]),
        ("seg_mask_in_alpha", ["data.mask_encoding=alpha"], ["background", "foreground"]),
        ("seg_cutout_masks", ["data.mask_encoding=alpha"], ["background", "foreground"]),
        ("seg_instance_ids", ["data.mask_values=[0, 1-65535]"], ["0", "1-65535"]),
        ("seg_cityscapes", ["data.mask_suffix=_gtFine_labelIds"], ["0", "7", "26", "33"]),
        ("seg_names_for_colours", [], ["_background_ (#000000)", "cat (#800000)", "dog (#008000)"]),
    ],
)
def test_masks_give_their_classes(case, name, words, classes):
    log, _ = case(name, *words)
    assert mask_classes(log) == classes
    # DRIVE has two folders of masks, and Ferry says which it chose.
    assert ("warning" in log) == ("1st_manual, because" in log) == (name == "seg_drive")


@pytest.mark.parametrize(
    ("name", "example", "classes"),
    [
        ("seg_blurred_greys", "", 3),
        ("seg_jpeg_colours", "00.jpg", 4),
        ("seg_one_jpeg_mask", "05.png", 3),
    ],
)
def test_blurred_masks_stop_with_a_setting_that_reads_them(case, name, example, classes):
    log, _ = case(name, code=2)
    assert f"{example} are blurred or saved as JPEG, and seem to have {classes} classes" in log
    setting = re.search(r"'(data.mask_values=.*)' (\S+)\.", log).groups()
    assert len(mask_classes(case(name, *setting)[0])) == classes


def test_drive_is_not_paired_with_its_field_of_view(case):
    masks = case("seg_drive")[1]
    assert len(masks) == 18
    assert all(mask.endswith(f"1st_manual/{file[:2]}_manual1.png") for file, mask in masks.items())


def test_a_list_pairs_images_with_masks(preview, tmp_path):
    root = write_blobs(tmp_path / "data", 12)
    rows = [f"images/{i}.png,masks/{11 - i}.png,{'val' if i < 3 else 'train'}" for i in range(12)]
    write(root / "pairs.csv", "image,mask,split", *rows)
    masks = preview(root / "pairs.csv", "--val", config="unet.yaml")[1]
    assert masks == {f"{i}.png": f"{root}/masks/{11 - i}.png" for i in range(3)}


def test_a_table_orders_joins_and_leaves_out_values(case):
    log, _ = case("seg_zero_is_void", "data.mask_values=[3, 0|1]", code=2)
    assert "has the value 2, which is not in data.mask_values" in log
    log, _ = case("seg_zero_is_void", "data.mask_values=[3, 0|1]", "data.other_values=void")
    assert mask_classes(log) == ["3", "0|1"]
    assert re.search(r"^void +[\d.]+% of the training pixels", log, re.M)
    assert "twice" in case("seg_zero_is_void", "data.mask_values=[0-2, 2]", code=2)[0]


def test_predicted_masks_hold_the_datasets_own_values(train, tmp_path):
    CASES["seg_pets"](tmp_path / "data")
    train("data.root=data", "train.max_steps=2", "run.dir=run", config="unet.yaml")
    train.ferry("predict", "run", "data/images", "--out", "out")
    masks = [np.array(Image.open(file)) for file in tmp_path.glob("out/predicted_masks/*")]
    table = np.genfromtxt(tmp_path / "out/predictions.csv", delimiter=",", names=True)
    for value in (1, 2, 3):
        assert np.mean(np.equal(masks, value)) == pytest.approx(
            table[f"share_{value}"].mean(), abs=1e-3
        )


@pytest.mark.parametrize(("choice", "count"), [("skip", 10), ("background", 11)])
def test_images_without_a_mask_can_be_left_out_or_kept(preview, tmp_path, choice, count):
    root = write_blobs(tmp_path / "data", 12)
    (root / "masks/3.png").unlink()
    assert "set data.missing_masks" in preview(root, config="unet.yaml", code=2)[0]
    log, _ = preview(root, f"data.missing_masks={choice}", config="unet.yaml")
    assert f"{count} images for training, 1 for validation" in log


@pytest.fixture
def listed(tmp_path):
    """Writes 30 images, and a list with `header` whose rows `row_of` gives."""

    def make(header, row_of, folder="data"):
        for index in range(30):
            save(picture(index % 2), tmp_path / f"data/images/p{index}.jpg")
        write(tmp_path / folder / "labels.csv", header, *map(row_of, range(30)))
        return tmp_path / folder

    return make


@pytest.mark.parametrize("header", ["file,x1,y1,species", "file,x,y,species"])
def test_a_coordinate_is_not_the_label(preview, listed, header):
    root = listed(header, lambda i: f"p{i}.jpg,{i},{i % 3},{'ab'[i % 2]}")
    assert "cannot tell which column" in preview(root, code=2)[0]
    assert set(preview(root, "data.label_columns=species")[1].values()) == {"a", "b"}


def test_measurements_as_labels_point_to_regression(preview, listed):
    assert "use regression.yaml" in preview(listed("file,label", lambda i: f"p{i}.jpg,{i / 7}"))[0]


def test_the_test_rows_of_a_list_can_be_scored(preview, listed):
    splits = ["train"] * 20 + ["val"] * 6 + ["test"] * 4
    root = listed("file,label,split", lambda i: f"p{i}.jpg,{i % 2},{splits[i]}")
    assert "6 for validation (val rows)" in preview(root)[0]
    log, labels = preview(root, "data.val_split=test", "--val")
    assert sorted(labels) == [f"p{i}.jpg" for i in range(26, 30)]
    assert "warning" not in log


@pytest.mark.parametrize("header", ["id_code,diagnosis", "isic_id,target"])
def test_ids_are_found_without_their_endings(preview, listed, header):
    labels = preview(listed(header, lambda i: f"p{i},{i % 2}"))[1]
    assert len(labels) == 27
    assert labels == {file: str(int(file[1:-4]) % 2) for file in labels}


def test_a_folder_may_hold_only_a_list(preview, listed, tmp_path):
    root = listed("file,label", lambda i: f"{tmp_path}/data/images/p{i}.jpg,{i % 2}", "lists")
    assert len(preview(root)[1]) == 27


def test_a_row_with_two_classes_stops_a_one_hot_list(preview, listed):
    root = listed("file,a,b", lambda i: f"p{i}.jpg,{i % 2},{int(i % 2 == 0 or i == 7)}")
    assert "labels.csv:9: p7.jpg does not have 1 for exactly one class" in preview(root, code=2)[0]


def test_a_cameras_numbered_files_are_no_classes(preview, tmp_path):
    for index in range(20):
        save(picture(0), tmp_path / f"data/{('IMG', 'DSC')[index % 2]}_{index}.jpg")
    assert "no layout fits" in preview(tmp_path / "data", code=2)[0]


def test_warnings_are_repeated_beside_the_result_and_kept(train, tmp_path):
    folders(tmp_path / "data/train", names=("left", "right"))
    folders(tmp_path / "data/test", names=("left", "right"), count=3)
    log = train("data.root=data", "augment.flip=0.5", "train.epochs=1", "run.dir=run").stderr
    warnings = json.loads((tmp_path / "run/summary.json").read_text())["warnings"]
    assert len(warnings) == 2
    assert "the test split chooses the best epoch" in warnings[0]
    assert "may turn `left` into `right`" in warnings[1]
    assert log.splitlines()[-2:] == [f"  - {warning}" for warning in warnings]
    assert "may turn `left` into `right`" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    "name",
    [
        *("avif_photos", "float_tiff", "planar_16_bit_tiff", "tiff_with_overview", "tiny_imagenet"),
        *("seg_carvana", "seg_palette_tiff", "seg_pets", "seg_roboflow"),
    ],
)
def test_ordinary_data_trains_with_only_its_root(train, tmp_path, name):
    CASES[name](tmp_path / "data")
    config = "unet.yaml" if name.startswith("seg_") else "resnet18.yaml"
    train("data.root=data", "train.max_steps=1", "run.dir=run", config=config)
    summary = train.summary("run")
    assert summary["status"] == "finished"
    assert not summary.get("skipped_files")
