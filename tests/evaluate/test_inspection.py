"""Embeddings, heat maps and confidence intervals."""

import csv
import json

import pytest
import yaml

numpy = pytest.importorskip("numpy")
image = pytest.importorskip("PIL.Image")
stats = pytest.importorskip("scipy.stats")
safetensors = pytest.importorskip("safetensors.numpy")


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """Dark noise with a red or a green square in one corner. Ten files make a patient."""
    root = tmp_path_factory.mktemp("squares")
    random = numpy.random.default_rng(0)
    for split, count in (("train", 96), ("val", 120)):
        for number in range(count):
            label, top, left = number // 10 % 2, number % 2, number // 2 % 2
            pixels = random.integers(0, 40, (64, 64, 3))
            # Two patients of the validation split have the other colour.
            colour = 1 - label if split == "val" and number < 20 else label
            pixels[6 + 36 * top : 22 + 36 * top, 6 + 36 * left : 22 + 36 * left, colour] = 255
            file = root / split / "rg"[label] / f"{split}{number // 10}_{number}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            image.fromarray(pixels.astype("uint8")).save(file)
    return root


@pytest.fixture(scope="module")
def run(ferry, squares, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    words = [f"data.root={squares}", "device=cpu", "data.image_size=64", "data.batch_size=16"]
    words += ["model.stem=standard", "augment.crop=none", "train.epochs=4", "optimizer.lr=0.003"]
    ferry("train", "--config", "resnet18.yaml", *words, f"run.dir={folder}")
    return folder


def test_embeddings_are_the_inputs_of_the_last_layer(ferry, run, squares, tmp_path):
    ferry("embed", run, squares / "val", "--out", tmp_path / "embedded")
    ferry("predict", run, squares / "val", "--out", tmp_path / "predicted")
    features = numpy.load(tmp_path / "embedded/embeddings.npy")
    rows = {row["file"]: int(row["row"]) for row in read_csv(tmp_path / "embedded/embeddings.csv")}
    assert features.shape == (120, 512)
    weights = safetensors.load_file(run / "model.safetensors")
    scores = numpy.exp(features @ weights["fc.weight"].T + weights["fc.bias"])
    best = scores.max(1) / scores.sum(1)
    for row in read_csv(tmp_path / "predicted/predictions.csv"):
        assert float(row["probability"]) == pytest.approx(best[rows[row["file"]]], abs=1e-4)


def test_heat_maps_are_class_activation_maps(ferry, run, squares, tmp_path):
    torch = pytest.importorskip("torch")
    net = pytest.importorskip("torchvision").models.resnet18(num_classes=2).eval()
    weights = safetensors.load_file(run / "model.safetensors")
    net.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    data = yaml.safe_load((run / "config.yaml").read_text())["data"]
    files = sorted(squares.glob("val/*/*"))[::15]
    ferry("predict", run, *files, "--heat-maps", "--out", tmp_path / "out")
    for file, row in zip(files, read_csv(tmp_path / "out/predictions.csv"), strict=True):
        pixels = numpy.asarray(image.open(file)) / 255
        inputs = torch.tensor((pixels - data["mean"]) / data["std"]).float().permute(2, 0, 1)[None]
        with torch.no_grad():
            features = torch.nn.Sequential(*list(net.children())[:-2])(inputs)
            evidence = (features * net.fc.weight[net(inputs).argmax(), :, None, None]).sum(1, True)
        heat = torch.nn.functional.interpolate(evidence.relu(), 64, mode="bilinear")[0, 0].numpy()
        heat /= heat.max()
        tint = numpy.stack([3 * heat, 2 * heat - 1, 0 * heat], 2).clip(0, 1)
        drawn = numpy.asarray(image.open(tmp_path / "out" / row["heat_map"])) / 255
        assert abs(drawn - (0.55 * pixels + 0.45 * tint)).max() < 0.01
    assert (run / "report.html").read_text().count("<img") == 16 + 8


def test_intervals_are_wilsons_and_widen_with_groups(ferry, run):
    plain = json.loads(ferry("eval", run, "--json").stdout)
    right = round(120 * plain["val_accuracy"])
    wilson = stats.binomtest(right, 120).proportion_ci(method="wilson")
    assert 90 <= right <= 100
    assert plain["intervals"]["val_accuracy"] == pytest.approx(wilson, abs=0.003)

    grouped = json.loads(ferry("eval", run, "--json", "data.group=name:^[^_]+").stdout)
    assert (plain["intervals_over"], grouped["intervals_over"]) == ("samples", "groups")
    assert numpy.ptp(grouped["intervals"]["val_accuracy"]) > 2.5 * numpy.ptp(wilson)
    assert "from 12 groups" in ferry("eval", run, "data.group=name:^[^_]+").stdout
