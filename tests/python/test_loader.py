"""ferry.Loader beside the C++ loader and torchvision, and in the life of a process."""

import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from conftest import BIN, DEVICES, NEEDS_GPU
from PIL import Image

torch = pytest.importorskip("torch")
ferry = pytest.importorskip("ferry")


def labels_of(batches):
    return [label for _, labels in batches for label in labels.tolist()]


def same(found, expected):
    pairs = list(zip(found, expected, strict=True))
    return all(torch.equal(a[0], b[0]) and torch.equal(a[1], b[1]) for a, b in pairs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("photos", {"image_size": 48}),
        ("photos", {"image_size": [32, 40], "trivial_augment": True, "erase": 0.5, "channels": 1}),
        ("photos", {"image_size": 48, "mixup": 0.5, "cutmix": 1.0}),
        ("discs", {"task": "segmentation", "rotate": 20}),
    ],
)
def test_its_batches_equal_the_cpp_loaders(request, data, options, device):
    from ferry._options import as_keys
    from safetensors.torch import load_file

    if not (BIN / "loader_batches").exists():
        pytest.skip("needs a build with the tests")
    root = request.getfixturevalue(data)
    words = [word for pair in as_keys(options | {"batch_size": 8}).items() for word in pair]
    subprocess.run(
        [BIN / "loader_batches", root, "batches.safetensors", device, *words], check=True
    )
    expected = load_file("batches.safetensors", device)
    loader = ferry.Loader(root, 8, device=device, **options)
    loader.set_epoch(1)
    batches = list(loader)
    assert len(batches) == len(loader) == len(expected) // 2
    for number, (images, targets) in enumerate(batches):
        assert images.is_contiguous() and images.device.type == targets.device.type == device
        if "mixup" in options:
            assert torch.allclose(images, expected[f"{number}inputs"], atol=1e-5)
            assert torch.allclose(targets.sum(1), torch.ones(8, device=device))
            assert (targets.gather(1, expected[f"{number}targets"][:, None]) > 0).all()
        else:
            assert same(
                [(images, targets)], [(expected[f"{number}inputs"], expected[f"{number}targets"])]
            )


def test_each_pass_is_a_new_epoch_unless_one_is_chosen(numbered):
    loader = ferry.Loader(numbered, 8)
    first, second = labels_of(loader), labels_of(loader)
    assert first != second and sorted(first) == sorted(second) == list(range(48))
    next(iter(loader))
    assert labels_of(loader) not in (first, second)
    loader.sampler.set_epoch(0)
    assert labels_of(loader) == first
    assert labels_of(ferry.Loader(numbered, 8, seed=1)) != first
    assert len(loader.dataset) == len(loader.classes) == 48


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("stop", [0, 3, 7, 9])
def test_a_resume_gives_the_batches_of_an_unbroken_run(photos, stop, device):
    def make():
        return ferry.Loader(photos, 8, image_size=32, device=device)

    def stream(loader):
        while True:
            yield from loader

    unbroken = stream(make())
    expected = [next(unbroken) for _ in range(20)]
    first, resumed = make(), make()
    batches = stream(first)
    found = [next(batches) for _ in range(stop)]
    resumed.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    batches = stream(resumed)
    assert same(found + [next(batches) for _ in range(20 - stop)], expected)
    with pytest.raises(ferry.InputError, match="differs in `batch_size`"):
        ferry.Loader(photos, 4).load_state_dict(first.state_dict())


@pytest.mark.parametrize("stage", ["off", "ext4"])
def test_two_loaders_share_a_held_out_split(photos, stage):
    options = {"val_fraction": 0.25, "image_size": 32, "stage": stage}
    train, val = (ferry.Loader(photos, 4, split=split, **options) for split in ("train", "val"))
    assert len(labels_of(train)) == 44
    assert labels_of(val) == [0] * 5 + [1] * 5 + [2] * 5
    assert same(list(val), list(val))


def test_numpy_gets_the_same_values_with_the_channels_last(photos):
    options = {"image_size": 32, "mixup": 1.0, "device": "cpu"}
    arrays = ferry.Loader(photos, 8, framework="numpy", **options)
    for (images, targets), tensors in zip(arrays, ferry.Loader(photos, 8, **options), strict=True):
        assert np.array_equal(images, tensors[0].permute(0, 2, 3, 1).numpy())
        assert np.allclose(targets, tensors[1].numpy(), atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_any_user_of_dlpack_can_take_a_batch(photos, device):
    options = {"image_size": 32, "device": device}
    images, labels = next(iter(ferry.Loader(photos, 8, framework="dlpack", **options)))
    expected = next(iter(ferry.Loader(photos, 8, channels_last=True, **options)))
    gc.collect()
    assert expected[0].is_contiguous(memory_format=torch.channels_last)
    assert same(
        [(torch.from_dlpack(images).permute(0, 3, 1, 2), torch.from_dlpack(labels))], [expected]
    )


@NEEDS_GPU
def test_a_batch_is_safe_on_a_busy_stream_after_it_is_dropped(photos):
    expected = [images.sum() for images, _ in ferry.Loader(photos, 2, image_size=64)]
    with torch.cuda.stream(torch.cuda.Stream()):
        found = []
        for images, _ in ferry.Loader(photos, 2, image_size=64, channels_last=True):
            torch.cuda._sleep(10_000_000)
            found.append(images.contiguous().sum())
    torch.cuda.synchronize()
    assert torch.equal(torch.stack(found), torch.stack(expected))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"image_sise": 3}, "did you mean `image_size`"),
        ({"flip": 2}, "augment.flip"),
        ({"split": "val"}, "val_fraction=0.1"),
        ({"drop_last": False}, "leave drop_last out"),
        ({"device": "mps"}, "use cpu"),
        ({"shard": (2, 2)}, "is not a rank"),
        ({"framework": "numpy", "dtype": "float16"}, "use float32"),
    ],
)
def test_a_wrong_argument_is_named(photos, options, said):
    with pytest.raises(ferry.InputError) as error:
        ferry.Loader(photos, **options)
    assert said in str(error.value)


def test_errors_from_the_data_have_their_hints(photos, tmp_path):
    with pytest.raises(ValueError, match="hint: ") as error:
        ferry.Loader(tmp_path / "nowhere")
    assert pickle.loads(pickle.dumps(error.value)).hint == error.value.hint != ""
    copy = shutil.copytree(photos, tmp_path / "copy")
    (copy / "red/3.jpg").write_text("<html>")
    loader = ferry.Loader(copy, 10, shuffle=False, image_size=32, max_unreadable=0.1)
    assert len(labels_of(loader)) == 59
    assert list(loader.skipped_files) == [str(copy / "red/3.jpg")]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_another_process_gets_the_same_batches(numbered, method):
    loader = ferry.Loader(numbered, 8, framework="numpy")
    next(iter(loader))
    context = multiprocessing.get_context(method)
    queue = context.SimpleQueue()
    child = context.Process(target=send_labels, args=(loader, queue))
    child.start()
    child.join(100)
    assert child.exitcode == 0
    assert queue.get() == labels_of(loader)


def send_labels(loader, queue):
    queue.put(labels_of(loader))


def test_ctrl_c_ends_a_wait_and_other_threads_run_meanwhile(tmp_path):
    Image.effect_noise((3000, 3000), 60).save("large.png", compress_level=1)
    for index in range(400):
        os.makedirs(f"data/{index % 2}", exist_ok=True)
        os.link("large.png", f"data/{index % 2}/{index}.png")
    options = {"crop": "none", "flip": 0, "mean": 0, "std": 1, "center_crop": 1, "channels": 1}
    options |= {"image_size": 8, "intensity_range": [0, 255], "background": "none", "padding": 0}
    loader = ferry.Loader(tmp_path / "data", 400, workers=1, prefetch=0, device="cpu", **options)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    begun = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        next(iter(loader))
    assert time.monotonic() - begun < 2


@pytest.mark.parametrize(
    "imports",
    [
        "ctypes.CDLL('libstdc++.so.6'); import ferry.lib._native",
        "ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL); import ferry.lib._native",
        "import ferry.lib._native, torch",
        "import torch, ferry.lib._native",
    ],
)
def test_it_works_beside_another_libstdcxx(photos, imports):
    # Opening the data matches regular expressions, and PyTorch's message formats a number.
    script = f"""
import ctypes; {imports}
import torch
print(len(next(iter(ferry.Loader({str(photos)!r}, 4, framework="numpy")))[0]))
try:
    torch.zeros(1234).view(5)
except RuntimeError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "4\nshape '[5]' is invalid for input of size 1234\n", done.stderr


def test_it_needs_no_torch_and_exits_in_mid_epoch(photos):
    script = f"""
import sys, ferry
loader = ferry.Loader({str(photos)!r}, 4, framework="numpy")
images, _ = next(iter(loader))
assert images.shape == (4, 224, 224, 3)
assert "torch" not in sys.modules
mapped = open("/proc/self/maps").read()
assert "libtorch" not in mapped and "libcudart" not in mapped
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "leak" not in done.stderr, done.stderr
