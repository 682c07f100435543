"""ferry.train, and what the commands then do with an exported model's run."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from conftest import BIN, ROOT

torch = pytest.importorskip("torch")
ferry = pytest.importorskip("ferry")
nn = torch.nn
# A wheel's program lies beside Python.
FERRY = shutil.which("ferry", path=f"{Path(sys.executable).parent}:{BIN}")


def classifier(classes=3):
    torch.manual_seed(0)
    first, second = (nn.Conv2d(8, 8, 3, padding=1) for _ in range(2))
    second.weight = first.weight
    stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU())
    pool = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1)]
    return nn.Sequential(stem, first, nn.ReLU(), second, *pool, nn.Linear(8, classes))


def small(root, **more):
    data = {"root": root, "image_size": 32, "batch_size": 8, "val_fraction": 0.2}
    return {"data": data, "train__epochs": 8, "optimizer__lr": 0.05} | more


def test_a_module_is_trained_and_gets_its_weights_back(photos, capsys):
    import onnxruntime

    model = classifier()
    run = ferry.train("resnet18.yaml", model, **small(photos))
    assert run.summary["val_accuracy"] == run.history[-1]["val_accuracy"] == 1
    assert "operators run in Ferry's fused layers" in capsys.readouterr().out

    options = {"val_fraction": 0.2, "image_size": 32, "device": "cpu"}
    ((images, labels),) = ferry.Loader(photos, 12, split="val", **options)
    scores = model.eval()(images).detach()
    assert torch.equal(scores.argmax(1), labels)
    for words in (
        ["eval"],
        ["predict", photos / "red", "--out", "out"],
        ["export", "--onnx", "m.onnx"],
    ):
        subprocess.run([FERRY, words[0], run.folder, *words[1:]], check=True)
    with open("out/predictions.csv", encoding="utf-8-sig") as file:
        assert [row[1] for row in csv.reader(file)][1:] == ["red"] * 20
    by_onnx = onnxruntime.InferenceSession("m.onnx").run(None, {"images": images.numpy()})[0]
    assert (by_onnx.argmax(1) == labels.numpy()).all()


def test_a_frozen_layer_keeps_its_weights_and_statistics(photos):
    model, before = classifier(), classifier().state_dict()
    ferry.train("resnet18.yaml", model, **small(photos, model__freeze=["0"], train__epochs=1))
    changed = {
        name for name, now in model.state_dict().items() if not torch.equal(now, before[name])
    }
    assert changed == {name for name in before if not name.startswith("0.")}


def test_a_resume_ends_with_the_weights_of_an_unbroken_run(photos):
    unbroken, resumed = classifier(), classifier()
    options = small(photos, train__epochs=2, train__deterministic=True)
    ferry.train("resnet18.yaml", unbroken, **options)
    ferry.train("resnet18.yaml", classifier(), run__dir="parts", train__max_steps=8, **options)
    ferry.train("resnet18.yaml", resumed, run__dir="parts", resume=True, **options)
    assert all(map(torch.equal, unbroken.state_dict().values(), resumed.state_dict().values()))
    assert len(list(Path("exported").iterdir())) == 1


def test_the_config_for_modules_takes_a_head_of_any_name(photos):
    ferry.train("exported.yaml", classifier(), **small(photos, train__epochs=1))
    with pytest.raises(ferry.InputError, match=r"set 'optimizer.lr_factors=\[\]'"):
        ferry.train("finetune.yaml", classifier(), **small(photos))


def test_a_segmenter_validates_on_images_of_another_size(discs):
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1)
    )
    data = {"root": discs, "image_size": 48}
    run = ferry.train("unet.yaml", model, data=data, train__epochs=20, optimizer__lr=0.05)
    assert run.summary["val_dice"] > 0.9


def test_errors_are_raised_with_their_hints(photos):
    with pytest.raises(ferry.InputError, match="scores 5 classes, and the data has 3") as error:
        ferry.train("resnet18.yaml", classifier(5), **small(photos))
    assert "num_classes=3" in error.value.hint
    with pytest.raises(ferry.InputError, match="did you mean `train.epochs`"):
        ferry.train("mnist.yaml", {"name": "small_cnn"}, train={"epoch": 1})


def test_a_notebook_gets_a_bar_and_its_stop_button_saves(monkeypatch, capsys):
    def stop_once_training():
        while not Path("run/metrics.jsonl").exists() or not Path("run/metrics.jsonl").read_text():
            time.sleep(0.1)
        time.sleep(2)
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    threading.Thread(target=stop_once_training, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        ferry.train("mnist.yaml", train__epochs=1000, run__dir="run", device="cpu")
    said = capsys.readouterr().out
    assert "\repoch " in said and "#-" in said and "\033" not in said
    assert "saved a checkpoint" in said


@pytest.mark.parametrize("name", ["python_loader.py", "python_model.py"])
def test_the_examples_learn(photos, name):
    pytest.importorskip("timm")
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name, photos], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split("accuracy ")[-1].strip("%\n")) > 80
