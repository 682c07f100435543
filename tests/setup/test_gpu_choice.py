"""Which libtorch a machine gets. Capabilities and driver levels are from NVIDIA's tables."""

import subprocess
from pathlib import Path

import gpu
import pytest

GTX_1060 = {"GTX 1060": 61}
RTX_3060 = {"RTX 3060": 86}
RTX_5090 = {"RTX 5090": 120}


@pytest.mark.parametrize(
    ("cuda", "cards", "build", "architectures", "said"),
    [
        (0, {}, "cpu", (), "no NVIDIA GPU"),
        (13000, {"RTX 2060": 75}, "cu130", (75,), "RTX 2060"),
        (13000, {"H200": 90}, "cu130", (90,), "CUDA 13.0"),
        (13040, RTX_5090, "cu130", (120,), "CUDA 13.4"),
        (14020, {"a later card": 140}, "cu130", (140,), "CUDA 14.2"),
        (13000, RTX_3060 | {"RTX 4090": 89}, "cu130", (86, 89), "RTX 4090"),
        (12080, RTX_5090, "cu128", (120,), "CUDA 12.8"),
        (12090, RTX_3060, "cu126", (86,), "CUDA 12.9"),
        (12000, RTX_3060, "cu126", (86,), "CUDA 12.0"),
        (13000, GTX_1060, "cu126", (61,), "GTX 1060"),
        (13000, {"V100": 70}, "cu126", (70,), "V100"),
        (13000, GTX_1060 | RTX_3060, "cu126", (61, 86), "RTX 3060"),
        (13000, GTX_1060 | RTX_5090, "cu130", (120,), "no build runs on both that and the GTX"),
        (11060, RTX_3060, "cpu", (), "stops at CUDA 11.6; update it"),
        (11040, {"GTX 780": 35}, "cpu", (), "older than any"),
    ],
)
def test_choice(cuda, cards, build, architectures, said):
    choice = gpu.choose(gpu.Driver(cuda, cards))
    assert (choice.build, choice.architectures) == (build, architectures)
    assert said in choice.reason


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    """Puts a libcuda with one GTX 1060 first on the library path; `start` is its cuInit."""
    if Path(gpu.DRIVER_LIBRARIES[0]).exists():
        pytest.skip("WSL's driver outranks a stand-in")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))

    def install(start):
        source = f"""
            int cuInit(unsigned flags) {{ {start}; }}
            int cuDriverGetVersion(int* v) {{ *v = 12060; return 0; }}
            int cuDeviceGetCount(int* n) {{ *n = 1; return 0; }}
            int cuDeviceGet(int* d, int i) {{ *d = i; return 0; }}
            int cuDeviceGetName(char* s, int n, int d) {{ strcpy(s, "GTX 1060"); return 0; }}
            int cuDeviceGetAttribute(int* v, int a, int d) {{ *v = a == 75 ? 6 : 1; return 0; }}"""
        command = ["cc", "-shared", "-include", "string.h", "-xc", "-", "-o", "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)

    return install


def test_a_working_driver_is_asked_once_and_a_broken_one_every_time(install_driver, tmp_path):
    install_driver("return 100")
    assert "error 100" in gpu.choose(gpu.detect(tmp_path)).reason
    install_driver("__builtin_trap()")
    assert "crashes" in gpu.choose(gpu.detect(tmp_path)).reason
    install_driver("return 0")
    assert gpu.detect(tmp_path) == gpu.Driver(12060, GTX_1060)
    install_driver("__builtin_trap()")
    assert gpu.detect(tmp_path) == gpu.Driver(12060, GTX_1060)
