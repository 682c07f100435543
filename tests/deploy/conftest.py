import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def ferry(tmp_path_factory):
    """Runs `ferry`, away from the user's caches and the real hub, and checks its exit code."""
    home = tmp_path_factory.mktemp("home")
    base = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    base.pop("HUGGINGFACE_HUB_CACHE", None)
    base |= {"FERRY_CACHE_DIR": home / "cache", "HF_HOME": home / "hub", "HF_HUB_OFFLINE": "1"}
    base |= {"no_proxy": "*", "OMP_NUM_THREADS": "1"}

    def run(*words, status=0, **variables):
        command = [Path(os.environ["FERRY_BIN"]).resolve() / "ferry", *words]
        result = subprocess.run(
            command, env=base | variables, cwd=home, capture_output=True, text=True, timeout=600
        )
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def classes():
    """In sorted order. Each would do harm as markup or as a formula, or is not ASCII."""
    return ['<img src=x onerror="document.title=1">', "=1+1", "größe, klein"]


@pytest.fixture(scope="session")
def photos(tmp_path_factory, classes):
    """Noise, in which each class is a little brighter in one colour."""
    numpy = pytest.importorskip("numpy")
    image = pytest.importorskip("PIL.Image")
    root = tmp_path_factory.mktemp("photos")
    random = numpy.random.default_rng(0)
    for split, count in (("train", 16), ("val", 7)):
        for label, name in enumerate(classes):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(0, 100, (40, 52, 3)) + random.integers(0, 70, 3)
                pixels[..., label] += 50
                image.fromarray(pixels.astype("uint8")).save(root / split / name / f"{number}.png")
    return root
