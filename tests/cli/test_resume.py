"""A run survives kills, signals and faults, and resumes to the same weights."""

import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BIN, write_blobs

# The full check is FERRY_TEST_KILLS=50.
KILLS = int(os.environ.get("FERRY_TEST_KILLS", "5"))


def read_until(process, text):
    for line in process.stderr:
        if text in line:
            return
    raise AssertionError(f"`{text}` was never printed")


def assert_same_run(train, run, unbroken):
    assert train.weights(run) == train.weights(unbroken)
    best = [(train.folder / name / "best.safetensors").read_bytes() for name in (run, unbroken)]
    assert best[0] == best[1]
    results = [
        [(epoch["epoch"], epoch["train_loss"], epoch["val_loss"]) for epoch in train.metrics(name)]
        for name in (run, unbroken)
    ]
    assert results[0] == results[1]
    logged = re.findall(
        r"^\S+ \S+ epoch (\d+)/", (train.folder / run / "train.log").read_text(), re.M
    )
    assert list(map(int, logged)) == [epoch for epoch, *_ in results[1]]
    assert not list((train.folder / run).rglob("*.partial"))


def kill_and_resume(train, words, config):
    """Kills fall in start-up and staging, or some way into training, where most of the time
    goes to checkpoints."""
    words = [*words, "data.stage=ext4", "train.deterministic=true", f"train.epochs={2 * KILLS}"]
    train(*words, "run.dir=unbroken", config=config)
    epoch_seconds = train.metrics("unbroken")[-1]["seconds"]
    shutil.rmtree(train.folder / "cache")
    words += ["run.dir=run", "train.checkpoint_every_steps=2", "--resume"]
    chance = random.Random(0)
    for kill in range(KILLS):
        process = train.start(*words, f"data.workers={1 + kill % 3}", config=config)
        if kill % 4 == 0:
            read_until(process, "staging")
            time.sleep(chance.uniform(0, 0.05))
        else:
            read_until(process, "epoch ")
            time.sleep(chance.uniform(0, epoch_seconds))
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert "from step" in train(*words, config=config).stderr
    assert_same_run(train, "run", "unbroken")


def test_a_classifier_killed_at_random_ends_as_an_unbroken_one(train, small):
    kill_and_resume(train, [*small, "optimizer.ema=0.9", "augment.mixup=0.2"], "mnist.yaml")


def test_a_segmenter_killed_at_random_ends_as_an_unbroken_one(train):
    root = write_blobs(train.folder / "data", 9)
    kill_and_resume(train, [f"data.root={root}", "data.batch_size=2"], "unet.yaml")


def test_signals_save_and_print_the_command_that_resumes(train, small):
    words = [*small, "train.epochs=30"]
    train(*words, "run.dir=unbroken")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        process = train.start(
            *words, "--resume", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
        )
        read_until(process, "epoch ")
        process.send_signal(number)
        _, said = process.communicate(timeout=20)
        assert process.returncode == 128 + number
        assert "saved a checkpoint" in said
    command = shlex.split(said.partition("to carry on: ")[2])
    subprocess.run(command, cwd=train.folder, env=train.env, check=True, capture_output=True)
    (run,) = (train.folder / "runs").iterdir()
    assert_same_run(train, run, "unbroken")


def test_a_finished_run_resumes_to_itself_or_to_more_epochs(train, small):
    train(*small, "run.dir=run")
    before = train.weights("run")
    assert "already holds a run" in train(*small, "run.dir=run", code=2).stderr
    assert "val_accuracy" in train(*small, "run.dir=run", "--resume").stdout
    assert train.weights("run") == before
    train(*small, "run.dir=run", "--resume", "train.epochs=4")
    assert [epoch["epoch"] for epoch in train.metrics("run")] == [1, 2, 3, 4]


def test_resume_without_a_folder_picks_the_run_with_the_same_config(train, small):
    train(*small, "train.max_steps=5", "seed=1")
    (first,) = (train.folder / "runs").iterdir()
    train(*small, "train.max_steps=5", "seed=2")
    said = train(*small, "seed=1", "--resume").stderr
    assert f"runs/{first.name} is the newest run with this config" in said
    assert train.summary(first)["epoch"] == 3


def test_a_changed_model_or_dataset_is_refused_with_the_difference(train, small, digits):
    root = shutil.copytree(digits, train.folder / "data")
    words = [*small, f"data.root={root}", "run.dir=run", "--resume"]
    train(*words, "train.max_steps=5")
    assert "small_cnn -> resnet18" in train(*words, "model.name=resnet18", code=2).stderr
    (root / "9").rename(root / "nine")
    assert "8, 9 -> 0, 1" in train(*words, code=2).stderr


def test_a_checkpoint_of_format_1_resumes(train):
    shutil.copytree(Path(__file__).parent / "format_1", train.folder / "run")
    said = train("run.dir=run", "train.max_steps=0", "--resume", config="run/config.yaml").stderr
    assert "from step 100, with 1 epochs done" in said
    first, second = train.metrics("run")
    assert first["val_accuracy"] == 0.97
    assert second["train_loss"] == pytest.approx(0.6655, abs=0.003)


def test_a_full_disk_leaves_the_last_checkpoint_whole(train, small, mount):
    disk = mount("mount", "-t", "tmpfs", "-o", "size=16m", "none", "{}")
    train(*small, "run.dir=unbroken")
    words = [*small, f"run.dir={disk}/run", "--resume"]
    train(*words, "train.max_steps=15")
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 500_000))
    assert "the disk is full" in train(*words, code=1).stderr
    (disk / "filler").unlink()
    assert "from step 15" in train(*words).stderr
    assert_same_run(train, disk / "run", "unbroken")


def test_a_vanished_drive_saves_a_checkpoint(train, small, digits, mount):
    drive = mount(BIN / "slowmount", digits, "{}")
    words = [*small, "train.epochs=12", "run.dir=run", "data.cache=off", "data.stage=off"]
    process = train.start(*words, f"data.root={drive}")
    read_until(process, "epoch 1/")
    subprocess.run(["umount", "-l", drive], check=True)
    _, said = process.communicate(timeout=120)
    assert process.returncode == 1, said
    assert "saved a checkpoint" in said
    assert str(drive) in said.partition("error: ")[2]
    train(*words, "--resume")
    train(*words, "run.dir=unbroken")
    assert_same_run(train, "run", "unbroken")


def test_a_diverged_run_says_so_and_publishes_no_weights(train, small):
    said = train(*small, "optimizer.lr=1e30", "run.dir=run", code=1).stderr
    assert "training has diverged" in said
    assert not (train.folder / "run/model.safetensors").exists()


def test_memory_threads_and_files_stay_flat_over_200_epochs(train, small):
    words = ["train.epochs=260", "data.batch_size=90", "train.checkpoint_every_steps=5"]
    process = train.start(*small, *words, "data.image_size=12")

    def lowest_use():
        # Each rises for a moment while a checkpoint is being written.
        samples = []
        for _ in range(20):
            read_until(process, "epoch ")
            proc = Path(f"/proc/{process.pid}")
            rss = int(re.search(r"RssAnon:\s+(\d+)", (proc / "status").read_text())[1])
            samples.append((rss, len(os.listdir(proc / "task")), len(os.listdir(proc / "fd"))))
        return [min(column) for column in zip(*samples, strict=True)]

    read_until(process, "epoch 10/")
    rss, threads, files = lowest_use()
    read_until(process, "epoch 210/")
    later_rss, later_threads, later_files = lowest_use()
    process.communicate()
    assert later_rss < rss * 1.1
    assert later_threads <= threads + 1
    assert later_files <= files + 1
