"""Images as people have them reach the model with the right pixels."""

import json

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
import yaml
from conftest import write_blobs
from make_cases import CASES, folders, picture, save
from PIL import Image
from safetensors.numpy import load_file

PLAIN = ["augment.crop=none", "data.image_size=64"]


@pytest.fixture
def shown(train, tmp_path):
    """The first validation image of a case as the model sees it, its file, and the log."""

    def run(name, *words):
        if not (tmp_path / "data").exists():
            CASES[name](tmp_path / "data")
        done = train.ferry("preview", "data.root=data", "--val", "--count", 1, *PLAIN, *words)
        pixels = np.array(Image.open(tmp_path / "preview.png"))[4:132:2, 4:132:2].astype(int)
        return pixels, tmp_path / done.stdout.split("\t")[2].strip(), done.stderr

    return run


@pytest.mark.parametrize("name", ["transparent_drawings", "hidden_background"])
@pytest.mark.parametrize(("key", "colour"), [("auto", "white"), ("black", "black")])
def test_transparent_images_are_composited(shown, name, key, colour):
    pixels, file, _ = shown(name, f"data.background={key}")
    expected = Image.alpha_composite(Image.new("RGBA", (64, 64), colour), Image.open(file))
    assert np.abs(pixels - np.array(expected)[..., :3]).max() <= 1


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("float_tiff", 255),
        ("planar_16_bit_tiff", 1 / 257),
        ("tiff_alpha_band", 1),
        ("tiff_with_overview", 1),
    ],
)
def test_tiffs_show_what_tifffile_reads(shown, name, scale):
    pixels, file, _ = shown(name)
    values = tifffile.imread(file, key=0)
    values = np.moveaxis(values, 0, 2) if "planar" in name else np.atleast_3d(values)
    assert np.abs(pixels - values[..., :3] * scale).max() <= 1


def test_avif_shows_what_pillow_reads(shown):
    pixels, file, _ = shown("avif_photos")
    # The two interpolate the halved colour planes differently.
    assert np.abs(pixels - np.array(Image.open(file))).mean() < 2


def test_all_bands_are_used_unless_some_are_chosen(shown):
    everything, _, log = shown("many_band_tiff")
    assert "64x64 in 13 bands" in log
    assert "warning" not in log
    assert (
        np.abs(shown("many_band_tiff", "data.bands=[3,2,1]")[0] - everything[..., ::-1]).max() <= 1
    )
    assert "only the first 3 are used" in shown("many_band_tiff", "data.channels=3")[2]


def test_one_truncated_jpeg_is_named_and_skipped(train, tmp_path):
    CASES["one_truncated_jpeg"](tmp_path / "data")
    log = train("data.root=data", "data.batch_size=12", "train.epochs=2").stderr
    assert "cat/03.jpg" in log


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_fourth_band_is_learnt_predicted_and_exported(train, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    CASES["four_band_tiff"](tmp_path / "data")
    words = ["data.root=data", "data.val_fraction=0.25", "data.batch_size=10", "train.epochs=8"]
    train(*words, "data.image_size=32", "augment.crop=none", "run.dir=run", f"device={device}")
    assert train.metrics("run")[-1]["val_accuracy"] == 1

    train.ferry("predict", "run", "data/green", "--out", "out")
    rows = (tmp_path / "out/predictions.csv").read_text().splitlines()[1:]
    assert {row.split(",")[1] for row in rows} == {'"green"'}
    train.ferry("export", "run", "--onnx", "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.get_inputs()[0].shape[1] == 4
    preprocessing = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    assert len(preprocessing["mean"]) == 4


def test_each_deep_band_gets_a_range_through_every_cache(train, tmp_path):
    random = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for index in range(12):
        mask = np.uint8(picture(0, 32)[..., 0] > 200)
        bands = random.uniform(0, 1, (32, 32, 5)) * [1, 100, 4000, 1, 0.001]
        bands[..., 4] += mask * 0.003
        name = f"data/images/{index}.tif"
        tifffile.imwrite(tmp_path / name, bands, photometric="minisblack", planarconfig="contig")
        save(mask, tmp_path / f"data/masks/{index}.png")
    for cache in ("off", "ram", "disk"):
        words = ["data.root=data", "data.batch_size=4", "train.epochs=2", "device=cpu"]
        train(*words, f"data.cache={cache}", f"run.dir={cache}", config="unet.yaml")
    assert train.weights("off") == train.weights("ram") == train.weights("disk")
    high = yaml.safe_load((tmp_path / "off/config.yaml").read_text())["data"]["band_high"]
    assert high == pytest.approx([1, 100, 4000, 1, 0.004], rel=0.1)
    train.ferry("predict", "off", "data/images", "--out", "out")
    assert len(list(tmp_path.glob("out/overlays/*.png"))) == 12


@pytest.mark.parametrize("channels", [1, 4])
def test_a_pretrained_first_layer_is_adapted_as_timm_does(train, tmp_path, channels):
    adapt_input_conv = pytest.importorskip("timm.models").adapt_input_conv
    folders(tmp_path / "colour")
    CASES["four_band_tiff"](tmp_path / "bands")
    words = ["model.name=resnet18", "model.stem=standard", "train.max_steps=1", "data.batch_size=4"]
    train("data.root=colour", *words, "run.dir=first")
    more = ["data.root=bands"] if channels == 4 else ["data.root=colour", "data.channels=1"]
    train(*more, *words, "model.weights=first", "model.freeze=[conv1]", "run.dir=second")
    first, second = (load_file(tmp_path / run / "model.safetensors") for run in ("first", "second"))
    expected = adapt_input_conv(channels, torch.from_numpy(first["conv1.weight"]))
    np.testing.assert_allclose(second["conv1.weight"], expected, atol=1e-6)


def test_a_head_keeps_only_the_rows_of_classes_that_it_knows(train, tmp_path):
    folders(tmp_path / "pets", names=("cat", "dog"))
    folders(tmp_path / "others", names=("dog", "owl"))
    words = ["model.name=resnet18", "model.stem=standard", "train.max_steps=1", "data.batch_size=4"]
    train("data.root=pets", *words, "run.dir=first")
    more = ["model.weights=first", "model.freeze=[fc]", "run.dir=second"]
    assert "apart from the 1 class" in train("data.root=others", *words, *more).stderr
    first, second = (load_file(tmp_path / run / "model.safetensors") for run in ("first", "second"))
    assert np.array_equal(second["fc.weight"][0], first["fc.weight"][1])
    assert not any(np.array_equal(second["fc.weight"][1], row) for row in first["fc.weight"])

    log = train(
        "data.root=pets", "model.name=efficientnet_b0", "model.weights=first", code=2
    ).stderr
    assert "set model.name=resnet18" in log


@pytest.mark.parametrize("crop", ["auto", "none", "letterbox"])
def test_a_segmenter_writes_probabilities_at_the_size_of_its_images(train, tmp_path, crop):
    root = write_blobs(tmp_path / "data", 24)
    words = ["data.root=data", "data.batch_size=4", "train.epochs=8", "data.image_size=32"]
    train(*words, f"augment.crop={crop}", "run.dir=run", config="unet.yaml")
    train.ferry("predict", "run", "data/images", "--out", "out", "--full-size", "--probabilities")
    agreement = []
    for index in range(24):
        maps = np.load(tmp_path / f"out/probabilities/{index}.npy").astype(float)
        mask = np.array(Image.open(tmp_path / f"out/predicted_masks/{index}.png"))
        assert maps.shape == (2, 32, 40)
        np.testing.assert_allclose(maps.sum(0), 1, atol=2e-3)
        assert np.all((maps[1] >= maps[0])[mask == 255])
        assert np.all((maps[1] <= maps[0])[mask == 0])
        agreement.append(np.mean(mask == np.array(Image.open(root / f"masks/{index}.png"))))
    assert np.mean(agreement) > 0.97


def test_predict_accounts_for_every_file(train, small, tmp_path):
    train(*small, "train.max_steps=1", "run.dir=run")
    for ending in ("png", "gif", "avif"):
        save(picture(0), tmp_path / f"new/a.{ending}")
    (tmp_path / "new/a.psd").write_bytes(b"8BPS")
    done = train.ferry("predict", "run", "new", "--out", "out")
    assert "3 of 3 images" in done.stdout
    assert "psd" in done.stderr
