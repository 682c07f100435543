"""When one rank dies, fails or is stopped, all end with a message, and the run resumes."""

import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import assert_same_run, read_until
from ranks import RankTrainer, finish, start_checks
from safetensors.numpy import load_file


def pids_by_rank(process):
    children = subprocess.check_output(["pgrep", "-P", str(process.pid)], text=True)
    pids = {0: process.pid}
    for pid in map(int, children.split()):
        variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
        (rank,) = (entry[5:] for entry in variables if entry.startswith("RANK="))
        pids[int(rank)] = pid
    return pids


def listening_addresses(pids):
    lines = subprocess.check_output(["ss", "-ltnpH"], text=True).splitlines()
    return [line.split()[3] for line in lines if any(f"pid={pid}," in line for pid in pids)]


@pytest.fixture
def words(digits):
    data = [f"data.root={digits}", "data.batch_size=4", "augment.mixup=0.2", "device=cpu"]
    return [*data, "model.options.dropout=0.3", "train.epochs=10", "--nproc=3"]


def test_ranks_that_are_killed_or_stopped_resume_to_the_same_bytes(tmp_path, words):
    train = RankTrainer(tmp_path)
    train(*words, "run.dir=unbroken")
    words += ["run.dir=run", "train.checkpoint_every_steps=4", "--resume"]

    def interrupt(rank, number, code):
        process = train.start(*words)
        read_until(process, "run folder")
        pids = pids_by_rank(process)
        addresses = listening_addresses(pids.values())
        read_until(process, "epoch ")
        os.kill(pids[rank], number)
        # Every rank holds the pipes, so all have ended when this returns.
        said = finish(process, code, timeout=30)
        assert len(addresses) > len(pids)
        assert all(address.startswith("127.0.0.1:") for address in addresses), addresses
        return said

    said = interrupt(2, signal.SIGKILL, 1)
    assert "\nerror: rank 2 was killed by signal 9" in "\n" + said
    said = interrupt(0, signal.SIGKILL, -signal.SIGKILL)
    assert "rank 1: error: rank 0 has died" in said
    said = interrupt(1, signal.SIGTERM, 128 + signal.SIGTERM)
    assert "saved a checkpoint" in said
    command = shlex.split(said.partition("to carry on: ")[2])
    subprocess.run(command, cwd=train.folder, env=train.env, check=True, capture_output=True)
    assert_same_run(train, "run", "unbroken")


def test_ranks_draw_their_own_dropout_and_agree_on_timed_checkpoints(tmp_path, words):
    train = RankTrainer(tmp_path)
    train(*words, "train.epochs=3", "train.checkpoint_every_minutes=0.0005", "run.dir=run")
    checkpoints = sorted((tmp_path / "run/checkpoints").iterdir())
    assert len(checkpoints) == 2
    tensors = load_file(checkpoints[-1])
    states = {tensors[f"{rank}random/cpu"].tobytes() for rank in ("", "rank1/", "rank2/")}
    assert len(states) == 3


def test_bad_files_on_any_rank_are_listed_and_too_many_end_in_a_checkpoint(tmp_path, digits, words):
    root = shutil.copytree(digits, tmp_path / "data")
    broken = sorted(root.rglob("*.png"))[::20]
    for file in broken:
        file.write_bytes(b"not an image")
    train = RankTrainer(tmp_path)
    # With nothing read ahead, the limit is passed only after some steps.
    words += [f"data.root={root}", "data.prefetch=0", "train.epochs=2", "run.dir=run", "--resume"]
    said = train(*words, "data.max_unreadable=0.01", code=2).stderr
    assert said.count("images cannot be read") == 1
    assert "saved a checkpoint at step" in said
    shutil.rmtree(tmp_path / "run")
    train(*words, "data.max_unreadable=0.5")
    assert sorted(train.summary("run")["skipped_files"]) == sorted(map(str, broken))


def test_divergence_ends_all_ranks_with_one_message(train, small):
    said = train(*small, "optimizer.lr=1e30", "data.batch_size=2", "--nproc=2", code=1).stderr
    assert said.count("training has diverged") == 1


def test_a_rank_that_leaves_early_is_named():
    assert "rank 1 has left while the others need it" in finish(start_checks("departure", 3), 1)
