"""`ferry preview`, from files on disk to the picture, against torchvision's preprocessing."""

import os
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
Image = pytest.importorskip("PIL.Image")


def preview(*words: object) -> subprocess.CompletedProcess[str]:
    ferry = Path(os.environ.get("FERRY_BIN", "build/bin")) / "ferry"
    return subprocess.run([ferry, "preview", *map(str, words)], capture_output=True, text=True)


@pytest.fixture
def photos(tmp_path: Path) -> Path:
    random = np.random.default_rng(0)
    for name in ["train/cat", "train/dog", "val/cat", "val/dog"]:
        (tmp_path / "data" / name).mkdir(parents=True)
        image = Image.fromarray(random.integers(0, 256, (40, 50, 3), np.uint8))
        image.resize((500, 375)).save(tmp_path / "data" / name / "a.jpg")
    return tmp_path / "data"


def test_validation_is_resized_and_cropped_as_for_imagenet(photos: Path, tmp_path: Path) -> None:
    done = preview(f"data.root={photos}", "--val", "--out", tmp_path / "new/out.png")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1] == f"1,2\tdog\t{photos}/val/dog/a.jpg"
    cell = np.asarray(Image.open(tmp_path / "new/out.png"), int)[4:228, 232:456]
    resized = Image.open(photos / "val/dog/a.jpg").resize((341, 256), Image.BILINEAR)
    assert np.abs(cell - np.asarray(resized)[16:240, 58:282]).max() <= 1


def test_the_bundled_digits_are_drawn_enlarged(tmp_path: Path) -> None:
    done = preview("--count", 8, "--out", tmp_path / "out.png")
    assert done.returncode == 0, done.stderr
    picture = Image.open(tmp_path / "out.png")
    assert (picture.mode, picture.size) == ("RGB", (4 * 116 + 4, 2 * 116 + 4))


def test_nothing_is_written_into_the_dataset(photos: Path) -> None:
    done = preview(f"data.root={photos}", "--out", photos / "train/cat/out.png")
    assert done.returncode == 2
    assert "inside the dataset" in done.stderr
    assert not (photos / "train/cat/out.png").exists()
