"""Runs each example, and checks the figure that it prints."""

import csv
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("FERRY_BIN", ROOT / "build/bin"))
CONFIG = ["--config", ROOT / "examples/own_dataset.yaml"]


@pytest.fixture
def run(tmp_path):
    environment = os.environ | {"FERRY_CACHE_DIR": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}

    def run(name, *words, code=0, interrupt_at=None, cpu=False):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # Only the CPU repeats itself bit for bit by default.
        variables = environment | ({"CUDA_VISIBLE_DEVICES": ""} if cpu else {})
        process = subprocess.Popen([BIN / name, *words], cwd=tmp_path, env=variables, **pipes)
        if interrupt_at:
            assert any(interrupt_at in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=300)
        assert process.returncode == code, err
        return subprocess.CompletedProcess(process.args, code, out, err)

    return run


def figure(result):
    return float(result.stdout.split()[-1])


def test_own_model_learns_digits_and_resumes_to_the_same_weights(run, tmp_path):
    assert figure(run("example_own_model", "", "unbroken", cpu=True)) > 0.93
    run("example_own_model", "", "broken", interrupt_at="epoch 1/3", code=130, cpu=True)
    assert "resume     from step" in run("example_own_model", "", "broken", cpu=True).stderr
    weights = [(tmp_path / name / "model.safetensors") for name in ("broken", "unbroken")]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_own_model_learns_digits_on_a_gpu(run):
    if not Path("/dev/nvidiactl").exists() and not Path("/dev/dxg").exists():
        pytest.skip("no GPU")
    assert figure(run("example_own_model")) > 0.93


def test_own_loop_learns_digits(run):
    assert figure(run("example_own_loop")) > 0.93


def test_transformer_reverses_rows_that_it_has_not_seen(run):
    assert figure(run("example_transformer")) > 0.95


def test_translate_learns_to_spell_numbers_in_french(run, tmp_path):
    words = {"one": "un", "two": "deux", "three": "trois", "zero": "zéro"}
    pairs = [(f"{a}, {b}.", f"{words[a]}, {words[b]}.") for a in words for b in words]
    for name, side in (("train.en", 0), ("train.fr", 1)):
        (tmp_path / name).write_text("".join(pair[side] + "\r\n" for pair in 25 * pairs), "utf-8")
    (tmp_path / "test.en").write_text("".join(english + "\n" for english, _ in pairs))
    printed = run("example_translate", "train.en", "train.fr", "test.en", "3").stdout
    assert sum(a == b for a, (_, b) in zip(printed.splitlines(), pairs, strict=True)) >= 14
    assert (
        "has 400 lines" in run("example_translate", "train.en", "test.en", "test.en", code=2).stderr
    )


def test_own_dataset_trains_evaluates_and_repeats(run, tmp_path):
    printed = run("example_own_dataset", *CONFIG, "run.dir=run", cpu=True).stdout
    assert float(re.search(r"val_accuracy ([\d.]+)%", printed)[1]) > 95
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["train_samples"], summary["val_samples"]) == (1800, 200)
    assert summary["classes"] == list("012345")

    measured = json.loads(run("example_own_dataset", "eval", "run", "--json", cpu=True).stdout)
    assert measured["val_loss"] == pytest.approx(summary["val_loss"])

    run("example_own_dataset", "--config", "run/config.yaml", "run.dir=again", cpu=True)
    weights = [(tmp_path / name / "model.safetensors") for name in ("run", "again")]
    assert weights[0].read_bytes() == weights[1].read_bytes()

    resume = [*CONFIG, "run.dir=run", "--resume", "data.options.noise=10"]
    assert "data.options.noise: 60 -> 10" in run("example_own_dataset", *resume, code=2).stderr


def test_own_dataset_trains_in_two_processes(run):
    result = run("example_own_dataset", *CONFIG, "--nproc", "2", cpu=True)
    assert float(re.search(r"val_accuracy ([\d.]+)%", result.stdout)[1]) > 95


def test_own_dataset_predicts_and_names_itself_to_carry_on(run, tmp_path):
    image = pytest.importorskip("PIL.Image")
    words = [*CONFIG, "run.dir=run", "train.epochs=1000"]
    stopped = run("example_own_dataset", *words, interrupt_at="epoch 3/", code=130)
    assert re.search(r"to carry on: \S*example_own_dataset --config", stopped.stderr)
    # Stripes that change along x alone have direction 0, and along y alone direction 3.
    upright = image.frombytes(
        "L", (16, 16), bytes([128, 162, 164, 134, 98, 90] * 2 + [128] * 4) * 16
    )
    upright.save(tmp_path / "upright.png")
    upright.rotate(90).save(tmp_path / "level.png")
    run("example_own_dataset", "predict", "run", "upright.png", "level.png", "--out", "out")
    with (tmp_path / "out/predictions.csv").open(encoding="utf-8-sig") as table:
        guesses = {row[0]: row[1] for row in list(csv.reader(table))[1:]}
    assert guesses == {"upright.png": "0", "level.png": "3"}


def test_own_task_gets_the_report_eval_predict_and_export(run, tmp_path):
    def program(*words, **options):
        return run("example_own_task", *words, **options)

    assert len((ROOT / "examples/own_task.cpp").read_text().splitlines()) < 100
    program("--config", ROOT / "examples/own_task.yaml", "run.dir=run", "train.epochs=2", cpu=True)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["val_grades_off"] < 0.5
    report = (tmp_path / "run/report.html").read_text()
    worst_predictions, heat_maps = 16, 8
    assert "Validation grades_off" in report
    assert report.count("<img") == worst_predictions + heat_maps
    measured = json.loads(program("eval", "run", "--json", cpu=True).stdout)
    assert measured["val_grades_off"] == pytest.approx(summary["val_grades_off"])
    assert "needs task=ordinal" in run("ferry", "eval", "run", code=2).stderr

    one = pytest.importorskip("PIL.Image").new("L", (28, 28))
    one.paste(255, (13, 4, 16, 24))
    one.save(tmp_path / "one.png")
    program("predict", "run", "one.png", "--out", "out")
    with (tmp_path / "out/predictions.csv").open(encoding="utf-8-sig") as table:
        (row,) = csv.DictReader(table)
    assert float(row["grade"]) == pytest.approx(1, abs=0.5)
    assert "to 9 outputs" in program("export", "run", "--onnx", "model.onnx").stdout


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("model.options.widht=4", "did you mean `model.options.width`?"),
        ("model.options.width=0", "`model.options.width` must be at least 1"),
        ("data.options.directions=many", "must be a whole number"),
        ("data.name=strips", "did you mean `stripes`?"),
        ("loss.options.margin=2", "unknown key `loss.options.margin`"),
        ("loss.label_smoothing=0.1", "is not for the loss `hinge`"),
    ],
)
def test_own_options_are_checked(run, tmp_path, word, said):
    assert said in run("example_own_dataset", *CONFIG, word, code=2).stderr
    assert not (tmp_path / "runs").exists()
