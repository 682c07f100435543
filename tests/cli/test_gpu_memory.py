"""GPU memory stays flat, and running out of it ends in advice that works."""

import re
import shutil
import subprocess

import pytest
from conftest import read_until

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no GPU")


def mebibytes_on_gpu(process):
    query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    listed = subprocess.check_output(["nvidia-smi", *query], text=True)
    found = re.search(rf"^{process.pid}, (\d+)$", listed, re.M)
    return int(found[1]) if found else pytest.skip("the driver gives no figure for each process")


def test_running_out_names_a_batch_and_accumulation_that_fit(train):
    words = ["device=cuda", "data.image_size=224", "train.gpu_memory_gib=2", "train.max_steps=3"]
    said = train(*words, "data.batch_size=512", config="resnet18.yaml", code=1).stderr
    assert "ran out of memory with a batch of 512" in said
    advice = re.search(r"(data.batch_size=\d+) (train.accumulate=\d+) fits", said)
    assert advice, said
    assert "val_accuracy" in train(*words, *advice.groups(), config="resnet18.yaml").stdout


@pytest.mark.parametrize("graph", ["true", "false"])
def test_a_batch_that_does_not_fit_is_taken_in_parts(train, graph):
    words = ["device=cuda", "model.name=vit_base_patch16_224", "data.image_size=224"]
    words += ["data.batch_size=64", "model.drop_path=0", "optimizer.lr=1e-5", "train.max_steps=4"]
    words += ["optimizer.name=adamw", "data.channels=3"]
    words += [f"train.cuda_graph={graph}", "train.precision=bf16"]
    assert "in parts" not in train(*words, "run.dir=whole").stderr
    assert (
        "does not fit, so each step"
        in train(*words, "train.gpu_memory_gib=4", "run.dir=parts").stderr
    )
    whole, parts = (train.metrics(run)[0] for run in ("whole", "parts"))
    for key in ("train_loss", "val_loss"):
        assert parts[key] == pytest.approx(whole[key], rel=2e-3)


def test_gpu_memory_stays_flat_over_200_epochs(train, small):
    words = ["device=cuda", "train.epochs=100000", "train.checkpoint_every_steps=50"]
    process = train.start(*small, *words, "data.batch_size=90")
    try:
        read_until(process, "epoch 10/")
        before = mebibytes_on_gpu(process)
        (run,) = (train.folder / "runs").iterdir()
        read_until(process, f"epoch {(run / 'metrics.jsonl').read_text().count('{') + 200}/")
        after = mebibytes_on_gpu(process)
    finally:
        process.kill()
        process.communicate()
    print(f"{before} MiB, and {after} MiB 200 epochs later")
    assert after <= before + 2
