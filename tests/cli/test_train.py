"""What a person sees and gets from `train`."""

import os
import pty
import re
import shutil

import pytest
import torchvision
from conftest import BIN, ROOT, write_digits
from safetensors.torch import load_file


def test_the_default_run_learns_and_leaves_a_run_folder(train):
    result = train("train.epochs=2")
    (run,) = (train.folder / "runs").iterdir()
    summary = train.summary(run)
    assert summary["val_accuracy"] > 0.96
    assert summary["classes"] == list("0123456789")
    assert (summary["train_samples"], summary["val_samples"]) == (10000, 2000)
    assert (summary["stage"], summary["skipped_files"]) == ("off", [])
    epochs = train.metrics(run)
    assert [epoch["epoch"] for epoch in epochs] == [1, 2]
    assert {"train_loss", "images_per_second", "data_wait_fraction"} <= epochs[0].keys()
    for name in ("config.yaml", "environment.json", "best.safetensors"):
        assert (run / name).stat().st_size > 0
    assert re.fullmatch(r"val_accuracy 9\d\.\d\d%.*results are in runs/\S+\n", result.stdout)
    assert "\033" not in result.stderr
    log = (run / "train.log").read_text()
    assert all(line in log for line in result.stderr.splitlines())


def test_weights_load_into_torchvision(train, digits):
    words = [f"data.root={digits}", "data.channels=3", "train.max_steps=1", "run.dir=run"]
    train(*words, config="resnet18.yaml")
    model = torchvision.models.resnet18(num_classes=10)
    model.load_state_dict(load_file(train.folder / "run/model.safetensors"), strict=True)
    assert model.bn1.num_batches_tracked == 1


def test_few_photos_from_scratch_are_pointed_to_fine_tuning(train, small):
    words = [*small, "train.max_steps=1"]
    assert "convnext.yaml" in train(*words, "augment.crop=random_resized").stderr
    assert "convnext.yaml" not in train(*words).stderr


def test_the_saved_config_repeats_the_run(train, small):
    train(*small, "run.dir=first", "seed=5", "optimizer.name=adamw", "optimizer.lr=auto")
    train("run.dir=second", config="first/config.yaml")
    assert train.weights("first") == train.weights("second")
    train("run.dir=third", "seed=6", config="first/config.yaml")
    assert train.weights("first") != train.weights("third")


def test_a_terminal_gets_a_progress_bar(train):
    reader, terminal = pty.openpty()
    train.env["TERM"] = "xterm"
    process = train.start("train.epochs=500", stderr=terminal)
    os.close(terminal)
    seen = b""
    while b" left" not in seen:
        seen += os.read(reader, 4096)
    process.kill()
    process.communicate()
    assert re.search(rb"epoch \d+/500 \[[#-]{20}\] loss .* img/s .* left", seen)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimizer.momentun=0.5", "did you mean `optimizer.momentum`?"),
        ("model.name=resnet19", "did you mean `resnet18`?"),
        ("train.epochs=ten", "must be a whole number"),
        ("schedule.name=one_cycle", "mnist.yaml:"),
        ("optimizer.momentum=0", "optimizer.nesterov=false"),
        ("data.gpu_decode=nvjpeg", "auto, always, off"),
        ("device=gpu", "auto, cpu, cuda"),
        ("device=cuda:99", "cuda:99"),
        ("data.root=absent", "absent"),
        ("data.root=.", "would be inside the dataset"),
        ("model.freeze=[head]", "no layer of the model"),
        ("optimizer.lr_factors=[head=2]", "no layer of the model"),
        ("--epochs", "--epochs"),
    ],
)
def test_wrong_input_is_explained_and_leaves_no_run(train, override, message):
    result = train(*override.split(), code=2)
    assert message in result.stderr
    assert "hint: " in result.stderr
    assert not (train.folder / "runs").exists()


@pytest.mark.parametrize("config", ["mnist.yaml", "resnet18.yaml"])
def test_a_dataset_smaller_than_a_batch_trains(train, config):
    root = write_digits(train.folder / "few", 12)
    train(
        f"data.root={root}", "data.val_fraction=0", "train.epochs=2", "run.dir=run", config=config
    )
    summary = train.summary("run")
    assert (summary["train_samples"], summary["val_samples"], summary["step"]) == (12, 0, 2)


def test_a_batch_too_small_for_batchnorm_is_explained(train):
    said = train("data.batch_size=1", config="resnet18.yaml", code=2).stderr
    assert "raise data.batch_size" in said


def test_an_unreadable_image_is_named_and_the_dataset_left_alone(train, digits):
    root = shutil.copytree(digits, train.folder / "data")
    (root / "3/broken.png").write_bytes(b"not an image")
    before = {file: file.stat().st_mtime_ns for file in root.rglob("*")}
    result = train(f"data.root={root}", "data.batch_size=10", "train.epochs=2", "run.dir=run")
    assert "broken.png" in result.stderr
    (skipped,) = train.summary("run")["skipped_files"]
    assert skipped.endswith("3/broken.png")
    assert before == {file: file.stat().st_mtime_ns for file in root.rglob("*")}


def test_a_slow_drive_is_staged_and_gives_the_same_weights(train, small, digits, mount):
    slow = mount(BIN / "slowmount", digits, "{}", 8, 50)
    train(*small, "run.dir=local", "data.workers=1")
    for stage, where in (("auto", ("ext4", "tmpfs")), ("off", ("off",))):
        train(
            *small, f"data.root={slow}", f"data.stage={stage}", f"run.dir={stage}", "data.workers=3"
        )
        assert train.summary(stage)["stage"] in where
        assert train.weights(stage) == train.weights("local")


def test_every_key_is_documented(train, small):
    documented = set()
    for page in (ROOT / "docs").glob("*.md"):
        for row in re.findall(r"^\| (`[^|]+) \|", page.read_text(), re.MULTILINE):
            documented.update(re.findall(r"`([a-z_0-9.]+)`", row))
    train(*small, "train.max_steps=1", "run.dir=run")
    train("task=regression", "loss.label_smoothing=0", "train.max_steps=1", "run.dir=numbers")
    keys, section = set(), ""
    configs = "".join(file.read_text() for file in train.folder.glob("*/config.yaml"))
    for line in configs.splitlines():
        name = line.strip().partition(":")[0]
        if line.endswith(":"):
            section = name
        else:
            keys.add(f"{section}.{name}" if line.startswith(" ") else name)
    assert keys - documented == set()
    sections = {key.partition(".")[0] for key in keys if "." in key}
    dotted = {name for name in documented if name.partition(".")[0] in sections and "." in name}
    files = {name for name in dotted if name.endswith((".log", ".safetensors", ".csv", ".txt"))}
    assert dotted - files - keys == set()
