"""No cache and no decoder changes what a run learns from JPEG files."""

import shutil

import numpy as np
import pytest
from PIL import Image

NEEDS_GPU = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no GPU")


def write_photos(folder, count):
    chance = np.random.default_rng(0)
    for index in range(count):
        coarse = Image.fromarray(chance.integers(0, 256, (9, 12, 3), dtype="u1"))
        photo = coarse.resize(tuple(chance.integers(70, 400, 2)), Image.Resampling.BICUBIC)
        exif = Image.Exif()
        exif[0x0112] = 1 + index % 8
        (folder / str(index % 3)).mkdir(parents=True, exist_ok=True)
        options = {"subsampling": index // 3 % 3, "progressive": index % 11 == 0, "exif": exif}
        photo.save(folder / str(index % 3) / f"{index}.jpg", **options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_every_cache_and_decoder_ends_with_the_same_weights(train, device):
    write_photos(train.folder / "photos", 96)
    words = ["data.root=photos", "data.image_size=32", "augment.crop=random_resized"]
    words += ["data.batch_size=8", "train.epochs=3", "train.deterministic=true", f"device={device}"]
    train(*words, "data.cache=off", "data.gpu_decode=off", "run.dir=plain")
    choices = [[f"data.cache={cache}"] for cache in ("auto", "files", "gpu", "ram", "disk", "off")]
    choices.append(["data.cache_gpu_gib=0.001", "data.cache_ram_gib=0.002", "data.nvjpeg=hybrid"])
    if device == "cuda":
        choices += [[*choice, "data.gpu_decode=always"] for choice in choices]
    for number, choice in enumerate(choices):
        train(*words, *choice, f"run.dir=run{number}")
        assert train.weights(f"run{number}") == train.weights("plain"), choice
        assert train.summary(f"run{number}")["val_loss"] == train.summary("plain")["val_loss"]
