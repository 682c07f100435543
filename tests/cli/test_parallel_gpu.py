"""What one GPU can show of data parallelism: NCCL with one rank, and two ranks through Gloo."""

import os
import shutil

import pytest
from conftest import Trainer
from ranks import RankTrainer, assert_matches, assert_passed, finish, start_checks

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no GPU")

OWN_LOOPS = "gradients,overflow,trainer"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gpu")


@pytest.fixture(scope="module")
def started(folder, digits):
    """All at once, because most of each one's time goes to starting CUDA."""
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    variables = {"CUDA_VISIBLE_DEVICES": card, "NCCL_DEBUG": "WARN", "OMP_NUM_THREADS": "1"}
    built_in, plain = Trainer(folder), RankTrainer(folder, **variables)
    built_in.env |= variables
    data = [f"data.root={digits}", "device=cuda", "train.epochs=3"]
    fp16 = [*data, "data.batch_size=16", "train.precision=fp16", "train.deterministic=true"]
    data.append("optimizer.clip_norm=1")
    processes = {
        "graph": start_checks("graph", 1, env=plain.env),
        "loops on nccl": start_checks(OWN_LOOPS, 1, env=plain.env),
        "loops on gloo": start_checks(OWN_LOOPS, 2, env=plain.env),
        "alone": built_in.start(*fp16, "run.dir=alone"),
        "nccl": built_in.start(*fp16, "run.dir=nccl", "--nproc=1"),
        "gloo": built_in.start(*fp16, "data.batch_size=8", "run.dir=gloo", "--nproc=2"),
        "doubled": plain.start(*data, "data.batch_size=16", "run.dir=doubled"),
        "shared": plain.start(*data, "data.batch_size=8", "run.dir=shared", "--nproc=2"),
    }
    yield processes
    for process in processes.values():
        process.kill()


def test_buckets_overlap_the_fused_backward_pass_inside_the_graph(started):
    print(assert_passed(started["graph"], "graph", 1))


def test_one_nccl_rank_in_the_graph_gives_the_bytes_of_a_plain_run(started, folder):
    said = finish(started["nccl"])
    print(said)
    assert "through NCCL" in said
    assert "one CUDA graph a step" in said
    finish(started["alone"])
    assert Trainer(folder).weights("nccl") == Trainer(folder).weights("alone")


def test_own_loops_run_on_nccl(started):
    assert_passed(started["loops on nccl"], OWN_LOOPS, 1)


def test_own_loops_run_on_a_shared_gpu(started):
    assert_passed(started["loops on gloo"], OWN_LOOPS, 2)


def test_two_ranks_that_share_the_gpu_match_one_process(started, folder):
    assert "through Gloo" in finish(started["shared"])
    finish(started["doubled"])
    assert_matches(folder / "shared", folder / "doubled")


def test_two_ranks_that_share_the_gpu_learn_in_fp16(started, folder):
    said = finish(started["gloo"])
    print(said)
    assert "several ranks share a GPU" in said
    first, *_, last = Trainer(folder).metrics("gloo")
    assert last["train_loss"] < first["train_loss"]
