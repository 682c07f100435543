"""`ferry sweep` and `ferry compare`."""

import json
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from conftest import BIN, write_blobs, write_digits
from programs import TINY, contents, ferry, read_csv

stats = pytest.importorskip("scipy.stats")

GRID = ["--vary", "optimizer.lr=0.001,0.004", "--folds", "3"]


@pytest.fixture
def words(digits):
    return ["sweep", "--config", "mnist.yaml", *TINY, f"data.root={digits}"]


def all_weights(folder):
    return {file.parent.name: file.read_bytes() for file in folder.glob("*/model.safetensors")}


def start(train, *words):
    return subprocess.Popen(
        [BIN / "ferry", *words],
        cwd=train.folder,
        env=train.env,
        text=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )


def test_each_trial_equals_its_run_alone_and_files_are_read_once(train, words, digits, tmp_path):
    before = contents(digits)
    printed = ferry(train, *words, *GRID, "--out", "sweep").stdout
    rows = read_csv(tmp_path / "sweep/sweep.csv")
    assert len(rows) == 6 and contents(digits) == before
    for row in rows:
        run = f"sweep/{row['run']}"
        train("run.dir=" + row["run"], config=f"{run}/config.yaml")
        assert train.weights(row["run"]) == train.weights(run)
        assert float(row["val_accuracy"]) == pytest.approx(train.summary(run)["val_accuracy"], 1e-5)
    logs = [file.read_text() for file in tmp_path.glob("sweep/*/train.log")]
    # Each epoch logs the totals so far, for training and for validation.
    assert sum(int(count) for log in logs for count in re.findall(r"(\d+) reads", log)[-2:]) == 200
    assert not any("trial " in log for log in logs)

    scores = [[float(row["val_accuracy"]) for row in rows if row["rank"] == rank] for rank in "12"]
    assert float(rows[0]["mean"]) == pytest.approx(np.mean(scores[0]), 1e-4)
    assert float(rows[0]["std"]) == pytest.approx(np.std(scores[0], ddof=1), 1e-3)
    differences = np.subtract(*scores)
    error = np.sqrt(differences.var(ddof=1) * (1 / 3 + 1 / 2))
    interval = re.search(r"interval of (\S+) to (\S+) \(paired", printed).groups()
    assert list(map(float, interval)) == pytest.approx(
        stats.t.interval(0.95, 2, differences.mean(), error), abs=1e-3
    )


@pytest.mark.parametrize(
    "more",
    [
        ["--vary", "optimizer.weight_decay=0,0.5", "--folds", "2", "optimizer.ema=0.9"],
        ["--vary", "loss.label_smoothing=0,0.2", "--folds", "2"],
        ["--folds", "3", "loss.balance=true"],
    ],
)
def test_a_trial_takes_over_only_a_step_that_suits_it(train, words, tmp_path, more):
    ferry(train, *words, *more, "device=auto", "train.deterministic=true", "--out", "sweep")
    runs = [row["run"] for row in read_csv(tmp_path / "sweep/sweep.csv")]
    for run in runs:
        train("run.dir=" + run, config=f"sweep/{run}/config.yaml")
    assert [train.weights(run) for run in runs] == [train.weights(f"sweep/{run}") for run in runs]


def test_a_sweep_that_is_killed_ten_times_ends_the_same(train, words, tmp_path):
    words += [*GRID, "train.epochs=12", "train.checkpoint_every_steps=5"]
    ferry(train, *words, "--out", "unbroken")
    chance = random.Random(0)
    for _ in range(10):

        def epochs():
            return sum(
                len(file.read_bytes().splitlines())
                for file in tmp_path.glob("broken/*/metrics.jsonl")
            )

        goal = epochs() + chance.randint(1, 5)
        process = start(train, *words, "--out", "broken")
        while process.poll() is None and epochs() < goal:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.02))
        process.kill()
        assert process.wait() == -signal.SIGKILL, process.stderr.read()
    ferry(train, *words, "--out", "broken")
    assert all_weights(tmp_path / "broken") == all_weights(tmp_path / "unbroken")
    tables = [(tmp_path / name / "out_of_fold.csv").read_bytes() for name in ("broken", "unbroken")]
    assert tables[0] == tables[1]


def test_several_jobs_give_the_same_trials(train, words, tmp_path):
    ferry(train, *words, *GRID, "--out", "one")
    ferry(train, *words, *GRID, "--jobs", "2", "--out", "two")
    assert all_weights(tmp_path / "two") == all_weights(tmp_path / "one")


def test_memory_stays_flat_over_100_trials(train, words):
    gpu = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()
    words += ["train.epochs=1", "device=auto", "--vary", "optimizer.lr=log:0.0001..0.01"]
    process = start(train, *words, "--trials", "100", "--out", "sweep")
    ram = []
    for line in process.stderr:
        if line.startswith("trial") and len(ram) < 97:
            ram.append(
                int(
                    re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[
                        1
                    ]
                )
                / 1024
            )
    assert process.wait() == 0 and len(ram) == 97
    print(f"MiB of RAM: {max(ram[10:30]):.0f}, then {max(ram[-20:]):.0f}")
    assert max(ram[-20:]) < max(ram[10:30]) + (64 if gpu else 16)


def test_a_trial_that_diverges_is_recorded_and_the_rest_go_on(train, words, tmp_path):
    words += ["optimizer.name=sgd", "--vary", "optimizer.lr=1e30,0.01", "--out", "sweep"]
    ferry(train, *words)
    good, bad = read_csv(tmp_path / "sweep/sweep.csv")
    assert (good["status"], bad["status"], bad["optimizer.lr"]) == ("finished", "failed", "1e30")
    assert "optimizer.lr" in bad["error"]
    assert "trial 1/2" not in ferry(train, *words).stderr
    assert "trial 1/2" in ferry(train, *words, "--retry-failed").stderr


def test_pruning_stops_a_poor_setting_early(train, words, tmp_path):
    rates = "optimizer.lr=0.002,0.003,0.004,0"
    ferry(train, *words, "train.epochs=8", "--vary", rates, "--seeds", "2", "--prune", "--out", "s")
    rows = read_csv(tmp_path / "s/sweep.csv")
    assert [row["status"] for row in rows] == ["finished"] * 6 + ["pruned"] * 2
    assert int(rows[6]["epochs"]) in (2, 4) and rows[7]["epochs"] == "0"
    splits = {file.read_bytes() for file in tmp_path.glob("s/*/held_out.csv")}
    assert len(splits) == 1


def test_out_of_fold_predictions_wrong_labels_and_the_ensemble(train, tmp_path):
    data = write_digits(tmp_path / "data", 400)
    moved = {file.rename(data / "0" / file.name).name for file in sorted(data.glob("1/*"))[:3]}
    words = [
        "device=cpu",
        "data.root=data",
        "data.batch_size=16",
        "train.epochs=12",
        "--folds",
        "3",
    ]
    ferry(train, "sweep", "--config", "mnist.yaml", *words, "--out", "sweep")
    suspects = read_csv(tmp_path / "sweep/wrong_labels.csv")
    assert moved <= {Path(row["file"]).name for row in suspects[:12]}

    rows = read_csv(tmp_path / "sweep/out_of_fold.csv")
    assert len({row["file"] for row in rows}) == len(rows) == len(suspects) == 400
    for fold in "012":
        own = [row for row in rows if row["fold"] == fold]
        run = f"sweep/setting1-fold{fold}"
        assert {row["file"] for row in own} == {
            row["file"] for row in read_csv(tmp_path / run / "held_out.csv")
        }
        accuracy = np.mean([row["label"] == row["prediction"] for row in own])
        assert accuracy == pytest.approx(train.summary(run)["val_accuracy"])

    def probability_of_4(run):
        ferry(train, "predict", run, "data/4", "--out", f"out/{run}")
        return [float(row["p_4"]) for row in read_csv(tmp_path / "out" / run / "predictions.csv")]

    mean = np.mean([probability_of_4(f"sweep/setting1-fold{fold}") for fold in range(3)], 0)
    assert probability_of_4("sweep") == pytest.approx(mean, abs=1e-4)


def test_masks_are_cross_validated(train, tmp_path):
    write_blobs(tmp_path / "data", 24)
    words = [
        "device=cpu",
        "data.root=data",
        "data.batch_size=4",
        "data.image_size=32",
        "train.epochs=1",
    ]
    ferry(train, "sweep", "--config", "unet.yaml", *words, "--folds", "2", "--out", "sweep")
    assert len(read_csv(tmp_path / "sweep/wrong_labels.csv")) == 24
    ferry(train, "predict", "sweep", "data/images", "--out", "out")
    assert len(read_csv(tmp_path / "out/predictions.csv")) == 24


def test_compare_pairs_runs_by_seed(train, digits, tmp_path):
    runs = [(rate, seed) for rate in ("0.004", "0.0001") for seed in range(3)]
    for rate, seed in runs:
        train(
            *TINY,
            f"data.root={digits}",
            f"optimizer.lr={rate}",
            f"seed={seed}",
            f"run.dir={rate}-{seed}",
        )
    names = [f"{rate}-{seed}" for rate, seed in runs]
    losses = [train.summary(name)["val_loss"] for name in names]

    def interval(chosen):
        printed = ferry(train, "compare", *chosen, "--metric", "val_loss", "--out", "out").stdout
        assert "The best is optimizer.lr=0.004." in printed
        return list(map(float, re.search(r"interval of (\S+) to (\S+) ", printed).groups()))

    paired = stats.ttest_rel(losses[3:], losses[:3]).confidence_interval()
    assert interval(names) == pytest.approx(paired, abs=1e-3)
    welch = stats.ttest_ind(losses[3:5], losses[:3], equal_var=False).confidence_interval()
    assert interval(names[:5]) == pytest.approx(welch, rel=1e-2, abs=1e-3)
    assert len(read_csv(tmp_path / "out/compare.csv")) == 5


def test_the_pages_render_and_names_stay_text(train, tmp_path):
    browser = shutil.which("chromium")
    if not browser or browser.startswith("/snap/"):
        pytest.skip("needs chromium")
    name = '<img src=x onerror="document.title=1">'
    (write_digits(tmp_path / "data", 100) / "0").rename(tmp_path / "data" / name)
    words = [*TINY, "data.root=data", "--vary", "data.ignore=[],[<i>x]", "--folds", "2"]
    ferry(train, "sweep", "--config", "mnist.yaml", *words, "--out", "sweep")
    (tmp_path / "measure.html").write_text(
        """<script>onload = () => {
          document.body.textContent = JSON.stringify([0, 1].map((at) => {
            const page = frames[at].document, all = (what) => [...page.querySelectorAll(what)];
            return {title: page.title, text: encodeURIComponent(page.body.textContent),
                    curves: all(".line").filter((line) => line.getBBox().width > 300).length,
                    pictures: all("img").map((picture) => picture.naturalWidth),
                    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth};
          }));
        }</script><iframe src="sweep/sweep.html" width="900"></iframe>
        <iframe src="sweep/wrong_labels.html" width="900"></iframe>"""
    )
    command = [browser, "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.check_output(
        [*command, (tmp_path / "measure.html").as_uri()], text=True, timeout=300
    )
    sweep, labels = json.loads(re.search(r"<body>(.*)</body>", dom)[1])
    assert sweep["curves"] >= 4 and "<i>x" in unquote(sweep["text"])
    assert len(labels["pictures"]) == 100 and min(labels["pictures"]) > 0
    assert name in unquote(labels["text"]) and labels["title"] != "1"
    assert not sweep["overflows"] and not labels["overflows"]


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (["--vary", "optimizer.rl=1,2"], "did you mean `optimizer.lr`"),
        (["--vary", "optimizer.lr=0.1..1"], "needs --trials"),
        (["--vary", "optimizer.lr=0.1,-1"], "must be at least 0"),
        (["--vary", "optimizer.lr"], "--vary cannot take"),
        (["data.root=nowhere"], "nowhere"),
    ],
)
def test_a_bad_sweep_stops_before_any_trial(train, words, tmp_path, more, said):
    assert said in ferry(train, *words, *more, "--out", "sweep", code=2).stderr
    assert not (tmp_path / "sweep").exists()


def test_a_folder_keeps_its_own_sweep(train, words, digits, tmp_path):
    ferry(train, *words, "--out", "sweep")
    before = contents(tmp_path / "sweep")
    assert "optimizer.lr" in ferry(train, *words, "optimizer.lr=1", "--out", "sweep", code=2).stderr
    assert contents(tmp_path / "sweep") == before
    assert "outside" in ferry(train, *words, "--out", digits / "sweep", code=2).stderr
