"""Ferry's readers beside torchvision's and NumPy's, on real data."""

import gzip
import random
import tarfile
from pathlib import Path

import pytest

numpy = pytest.importorskip("numpy")
datasets = pytest.importorskip("torchvision.datasets")


def image_folder(folder, split):
    reference = datasets.ImageFolder(folder / split)
    return [(split, reference.classes[n], Path(path).read_bytes()) for path, n in reference.samples]


def test_class_folders_have_torchvisions_order(programs, tmp_path):
    for label in ("10", "9", "Zebra", "ant", "ant hill", "ant-lion", "猫"):
        for name in ("2.jpg", "10.JPG", "B.png", "a.png", "sub/1.bmp"):
            file = tmp_path / "set/train" / label / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(label + name)
    assert programs.samples(tmp_path / "set") == image_folder(tmp_path / "set", "train")


def test_imagenette_as_an_archive(programs, tmp_path, real_data):
    with tarfile.open(real_data("imagenette.tar")) as archive:
        archive.extractall(tmp_path)
    folder = tmp_path / "imagenette"
    expected = image_folder(folder, "train") + image_folder(folder, "val")
    assert programs.samples(real_data("imagenette.tar")) == expected


def test_idx_files_gzipped_or_not(programs, tmp_path):
    raw = tmp_path / "digits/MNIST/raw"
    raw.mkdir(parents=True)
    for file in Path("data/mnist").glob("*.gz"):
        (raw / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    expected = []
    for split in ("train", "val"):
        digits = datasets.MNIST(tmp_path / "digits", train=split == "train")
        pairs = zip(digits.targets.tolist(), digits.data.numpy(), strict=True)
        expected += [(split, str(label), image.tobytes()) for label, image in pairs]
    assert programs.samples("data/mnist") == expected
    assert programs.samples(tmp_path / "digits") == expected


def cifar_samples(split, content, names, label_bytes):
    records = numpy.frombuffer(content, numpy.uint8).reshape(-1, label_bytes + 3072)
    images = records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    pairs = zip(records[:, label_bytes - 1], images, strict=True)
    return [(split, names[label], image.tobytes()) for label, image in pairs]


def test_cifar10(programs, real_data):
    with tarfile.open(real_data("cifar10-sample.tar.gz")) as archive:
        files = {Path(e.name).name: archive.extractfile(e).read() for e in archive if e.isfile()}
    names = files["batches.meta.txt"].decode().split()
    train = b"".join(files[f"data_batch_{n}.bin"] for n in range(1, 6))
    expected = cifar_samples("train", train, names, 1)
    expected += cifar_samples("val", files["test_batch.bin"], names, 1)
    assert programs.samples(real_data("cifar10-sample.tar.gz")) == expected


def test_cifar100_takes_the_fine_labels(programs, tmp_path):
    names = [f"class_{n}" for n in range(100)]
    draw = random.Random(0)
    content = b"".join(bytes([n // 5, n]) + draw.randbytes(3072) for n in range(100))
    (tmp_path / "fine_label_names.txt").write_text("\n".join(names) + "\n")
    for name in ("train.bin", "test.bin"):
        (tmp_path / name).write_bytes(content)
    expected = cifar_samples("train", content, names, 2) + cifar_samples("val", content, names, 2)
    assert programs.samples(tmp_path) == expected
