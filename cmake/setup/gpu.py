"""Asks the driver what cards there are, and picks the libtorch build that can use them."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

# WSL's own comes first, because a Linux driver installed by mistake would hide it.
DRIVER_LIBRARIES = ("/usr/lib/wsl/lib/libcuda.so.1", "libcuda.so.1")
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # Of CUdevice_attribute.


@dataclass(frozen=True)
class Driver:
    cuda: int = 0  # The newest CUDA it runs, as 12080 for 12.8; 0 where there is no driver.
    cards: dict[str, int] = field(default_factory=dict)  # Name to capability, as 86 for 8.6.
    fault: str = ""


@dataclass(frozen=True)
class Choice:
    build: str  # As PyTorch names them: cpu, cu126, cu128 or cu130.
    reason: str
    architectures: tuple[int, ...] = ()


def choose(driver: Driver) -> Choice:
    if driver.fault:
        return Choice("cpu", f"{driver.fault}; `./run ferry doctor` looks for the cause")
    if not driver.cards:
        return Choice("cpu", "there is no NVIDIA GPU")
    name, newest = max(driver.cards.items(), key=lambda card: card[1])
    level = f"CUDA {driver.cuda // 1000}.{driver.cuda % 1000 // 10}"
    if newest < 50:
        return Choice("cpu", f"the {name} is older than any card that PyTorch supports")
    if driver.cuda < (12080 if newest >= 100 else 12000):
        advice = "update it (under WSL, in Windows) to use the card"
        return Choice("cpu", f"the driver of the {name} stops at {level}; {advice}")

    # CUDA 13 and cuDNN 9.11 dropped everything before Turing; cu126 has nothing after Hopper.
    oldest = min(card for card in driver.cards.values() if card >= 50)
    if driver.cuda >= 13000 and (oldest >= 75 or newest >= 100):
        build, lowest = "cu130", 75
    else:
        build, lowest = ("cu128", 75) if newest >= 100 else ("cu126", 50)
    reason = f"this machine has {name}, with a driver for {level}"
    for other, capability in driver.cards.items():
        if capability < lowest:
            reason += f"; no build runs on both that and the {other}"
    usable = {card for card in driver.cards.values() if card >= lowest}
    return Choice(build, reason, tuple(sorted(usable)))


def query_driver() -> Driver:
    for library in DRIVER_LIBRARIES:
        with contextlib.suppress(OSError):
            cuda = ctypes.CDLL(library)
            break
    else:
        return Driver()

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(cuda, function)(ctypes.byref(answer), *arguments)
        return answer.value

    status = cuda.cuInit(0)
    if status == 34:  # A toolkit's stub, with no driver behind it.
        return Driver()
    if status != 0:
        return Driver(fault=f"NVIDIA's driver does not start (error {status})")
    cards = {}
    for index in range(ask("cuDeviceGetCount")):
        device = ask("cuDeviceGet", index)
        name = ctypes.create_string_buffer(256)
        cuda.cuDeviceGetName(name, len(name), device)
        major = ask("cuDeviceGetAttribute", CAPABILITY_MAJOR, device)
        minor = ask("cuDeviceGetAttribute", CAPABILITY_MINOR, device)
        cards[name.value.decode()] = 10 * major + minor
    return Driver(ask("cuDriverGetVersion"), cards)


def query_driver_in_child() -> Driver:
    """A broken driver can crash or hang its caller."""
    # One build serves every later run, whichever card that run is given.
    environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    try:
        command = [sys.executable, "-I", "-S", __file__]
        return Driver(**json.loads(subprocess.check_output(command, env=environment, timeout=60)))
    except subprocess.SubprocessError:
        return Driver(fault="NVIDIA's driver hangs or crashes")


def detect(folder: Path) -> Driver:
    """Waking a card can take seconds, so a working one is remembered until the next boot."""
    memory = folder / "driver.json"
    wsl_driver = Path(DRIVER_LIBRARIES[0])  # Windows can update it under a running WSL.
    key = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    key += f" {wsl_driver.stat().st_mtime}" if wsl_driver.exists() else ""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return Driver(**json.loads(memory.read_text())[key])
    driver = query_driver_in_child()
    if choose(driver).build != "cpu":
        memory.write_text(json.dumps({key: vars(driver)}))
    return driver


if __name__ == "__main__":
    print(json.dumps(vars(query_driver())))
