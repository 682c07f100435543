"""Runs that are made slow on purpose must each be told why."""

import json
import os
import subprocess
from pathlib import Path

import pytest

BIN = Path(os.environ.get("FERRY_BIN", "build/bin")).resolve()
Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.skipif(not (BIN / "train").exists(), reason="needs train")

LIGHT_MODEL = ["model.name=small_cnn", "data.image_size=8"]


def make_images(folder, side):
    for index in range(64):
        file = folder / f"c{index % 2}" / f"{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise((side, side), 60).convert("RGB").save(file)
    return folder


@pytest.fixture
def verdict(tmp_path):
    def train(data, *overrides):
        run = tmp_path / "run"
        command = [BIN / "train", "--config", "resnet18.yaml", f"data.root={data}"]
        command += [f"run.dir={run}", "device=cpu", "data.batch_size=16", "data.val_fraction=0"]
        command += ["train.epochs=4", *overrides]
        # Compute threads that wait for each other on a busy machine would slow the model down.
        env = {**os.environ, "FERRY_CACHE_DIR": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        summary = json.loads((run / "summary.json").read_text())
        assert f"bottleneck: {summary['bottleneck']} (" in result.stderr
        return summary["bottleneck"], summary["suggested_setting"]

    return train


@pytest.fixture
def slow_images(tmp_path):
    point = tmp_path / "drive"
    point.mkdir()
    mount = [BIN / "slowmount", make_images(tmp_path / "images", 32), point, "1"]
    if not mount[0].exists() or subprocess.run(mount, check=False).returncode != 0:
        pytest.skip("needs the slowmount program and the right to mount with FUSE")
    yield point
    subprocess.run(
        ["umount", point] if os.geteuid() == 0 else ["fusermount3", "-u", point], check=True
    )


def test_staging_off_on_a_slow_drive(verdict, slow_images):
    found = verdict(slow_images, *LIGHT_MODEL, "data.stage=off", "data.cache=off")
    assert found == ("reading", "data.stage=ext4")


def test_one_worker(verdict, tmp_path):
    images = make_images(tmp_path / "images", 800)
    name, setting = verdict(images, *LIGHT_MODEL, "data.workers=1", "data.cache=off")
    assert name == "decoding"
    # With one core there is no worker to add.
    assert setting.startswith("data.workers=") or len(os.sched_getaffinity(0)) == 1


def test_a_heavy_model(verdict, tmp_path):
    images = make_images(tmp_path / "images", 32)
    assert verdict(images, "model.stem=standard", "train.epochs=2") == ("cpu", "")
