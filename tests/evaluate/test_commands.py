"""`eval`, `predict`, `export` and the reports, on one run that was cut short and resumed."""

import csv
import json
import re
import shutil
from urllib.parse import unquote

import pytest

numpy = pytest.importorskip("numpy")
EPOCHS = 5


@pytest.fixture(scope="module")
def run(ferry, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "colours"
    train = ["train", "--config", "mnist.yaml", f"data.root={photos}", f"run.dir={folder}"]
    train += ["device=cpu", "data.batch_size=8", "data.image_size=24", "data.center_crop=0.75"]
    train += ["augment.crop=center", "optimizer.lr=0.002", f"train.epochs={EPOCHS}"]
    # Within the third epoch, which is therefore reported twice.
    ferry(*train, "train.max_steps=14")
    ferry(*train, "--resume")
    return folder


@pytest.fixture(scope="module")
def predictions(ferry, run, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predictions")
    (folder / "broken.jpg").write_text("not an image")
    ferry("predict", run, photos / "val", folder / "broken.jpg", "device=cpu", "--out", folder)
    with open(folder / "predictions.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def history_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_eval_repeats_the_last_and_the_best_validation(ferry, run):
    history = history_of(run)
    last = json.loads(ferry("eval", run, "device=cpu", "--json").stdout)
    assert last["samples"] == 21
    assert last["val_accuracy"] == history[-1]["val_accuracy"]
    assert last["val_loss"] == pytest.approx(history[-1]["val_loss"], rel=1e-5)
    right = sum(count for truth, guess, count in last["confusion"] if truth == guess)
    assert right / 21 == pytest.approx(last["val_accuracy"])

    best = json.loads(ferry("eval", run, "device=cpu", "--json", "--best").stdout)
    epoch = max(history, key=lambda epoch: epoch["val_accuracy"])
    assert best["val_loss"] == pytest.approx(epoch["val_loss"], rel=1e-5)


def test_eval_matches_other_datas_classes_by_name(
    ferry, run, photos, classes, predictions, tmp_path
):
    for name in classes[1:]:
        shutil.copytree(photos / "val" / name, tmp_path / name)
    table = ferry("eval", run, "device=cpu", f"data.root={tmp_path}").stdout
    assert "on 14 images" in table
    for name in classes[1:]:
        rows = [row for row in predictions if f"/{name}/" in row["file"]]
        recall = sum(row["prediction"].lstrip("'") == name for row in rows) / 7
        assert re.search(rf" 7 +{recall:.2%} +\S+  {re.escape(name)}\n", table)

    (tmp_path / classes[1]).rename(tmp_path / "zebra")
    assert "`zebra`" in ferry("eval", run, f"data.root={tmp_path}", status=2).stderr


def test_predict_agrees_with_validation_and_lists_what_it_could_not_read(run, predictions, classes):
    *rows, broken = predictions
    assert broken["file"].endswith("broken.jpg") and broken["error"] and not broken["prediction"]
    assert len(rows) == 21
    right = sum(row["prediction"].lstrip("'") == row["file"].split("/")[-2] for row in rows)
    assert right / 21 == pytest.approx(history_of(run)[-1]["val_accuracy"])
    assert {row["prediction"] for row in rows} == {classes[0], "'=1+1", classes[2]}


def test_the_other_scores_are_scikit_learns(run, predictions, classes):
    metrics = pytest.importorskip("sklearn.metrics")
    rows = predictions[:-1]
    labels = [classes.index(row["file"].split("/")[-2]) for row in rows]
    probabilities = numpy.array([[row[f"p_{name}"] for name in classes] for row in rows], float)
    guesses = probabilities.argmax(axis=1)
    expected = {
        "val_macro_f1": metrics.f1_score(labels, guesses, average="macro"),
        "val_balanced_accuracy": metrics.balanced_accuracy_score(labels, guesses),
        "val_auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
    }
    assert {name: history_of(run)[-1][name] for name in expected} == pytest.approx(expected)


def test_an_export_and_its_metadata_are_enough_to_repeat_predict(ferry, run, predictions, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    transforms = pytest.importorskip("torchvision.transforms.functional")
    image = pytest.importorskip("PIL.Image")
    ferry("export", run, "--onnx", tmp_path / "new/model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "new/model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    steps = json.loads(metadata["preprocessing"])

    def prepare(file):
        picture = transforms.resize(image.open(file).convert(steps["mode"]), steps["resize"])
        pixels = transforms.to_tensor(transforms.center_crop(picture, steps["crop"]))
        return transforms.normalize(pixels, steps["mean"], steps["std"]).numpy()

    rows = predictions[:-1]
    (logits,) = session.run(None, {"images": numpy.stack([prepare(row["file"]) for row in rows])})
    probabilities = numpy.exp(logits) / numpy.exp(logits).sum(axis=1, keepdims=True)
    names = json.loads(metadata["classes"])
    expected = [[float(row[f"p_{name}"]) for name in names] for row in rows]
    # Resizing rounds some pixels the other way than PIL does.
    assert numpy.abs(probabilities - expected).max() < 0.02


def test_mistakes_are_named_and_cost_nothing(ferry, run, photos, tmp_path):
    def refusal(*words):
        return ferry(*words, status=2).stderr

    assert "is not a run's folder" in refusal("eval", photos)
    assert "no images under" in refusal("predict", run, tmp_path, "--out", tmp_path)
    assert "nothing at" in refusal("predict", run, tmp_path / "x.png", "--out", tmp_path)
    assert "no .onnx file" in refusal("export", run, "--onnx", run / "model.safetensors")
    assert "does not fit" in refusal("export", run, "--onnx", "x.onnx", "model.name=resnet18")
    assert not list(tmp_path.iterdir())


def test_tensorboard_reads_each_epoch_once(run):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = reader.EventAccumulator(str(run), purge_orphaned_data=False).Reload()
    tags = {"train/loss": "train_loss", "val/accuracy": "val_accuracy", "train/lr": "lr"}
    for tag, name in tags.items():
        scalars = events.Scalars(tag)
        assert [scalar.step for scalar in scalars] == list(range(1, EPOCHS + 1))
        expected = [epoch[name] for epoch in history_of(run)]
        assert [scalar.value for scalar in scalars] == pytest.approx(expected)


@pytest.mark.parametrize("width", [1200, 420])
def test_the_report_renders_in_a_browser(run, classes, render, width):
    seen = render(run, width)
    assert seen["title"] == "colours"
    assert seen["curves"] == 8 and seen["dots"] == EPOCHS
    assert seen["pictures"] == [52] * 16 + [24] * 8
    assert [unquote(name) for name in seen["rows"]] == classes
    assert seen["counted"] == 21
    assert seen["bar"] > 0.6 * width
    assert not seen["overflows"]
