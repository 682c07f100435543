"""The distribution's packages."""

import os
import re
import shutil
from collections.abc import Sequence

from console import Environment, SetupError, output_of, run_quietly, say, started

# `a|b` is satisfied by either; the first that apt offers is the one installed.
TO_BUILD = (
    "ca-certificates",
    "ccache",
    "g++",
    "libarchive-dev",
    "libcli11-dev",
    "libcsv-dev",
    "libcurl4-openssl-dev|libcurl4-gnutls-dev|libcurl4-nss-dev",
    "libfmt-dev",
    "libgif-dev",
    "libheif-dev",
    # From version 1.16, libheif's decoders are packages of their own.
    "libheif-plugin-dav1d|libheif-dev",
    "libheif-plugin-libde265|libheif-dev",
    "libjpeg-dev",
    "libopencv-imgcodecs-dev",
    "libopencv-imgproc-dev",
    "libpng-dev",
    "libprotozero-dev",
    "libspdlog-dev",
    "libssl-dev",
    "libtiff-dev",
    "libuchardet-dev",
    "libunistring-dev",
    "libxxhash-dev",
    "libyaml-cpp-dev",
    "nlohmann-json3-dev",
    "pkg-config|pkgconf",
    "python3-venv",
    "zlib1g-dev",
)
TO_TEST = (
    "catch2|libcatch2-dev",
    "fuse3",
    "iproute2",
    "libfuse3-dev",
    "procps",
    "python3-dev",
    "zstd",
)
TO_PACK = ("ca-certificates", "ccache", "libcsv-dev", "libprotozero-dev", "python3-venv")
TO_LINT = ("git",)


def missing(wanted: Sequence[str], environment: Environment) -> list[str]:
    names = [name for choice in wanted for name in choice.split("|")]
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\\n", *names]
    states = set(output_of(query, environment).splitlines())
    return [
        choice
        for choice in wanted
        if not any(f"{name} installed" in states for name in choice.split("|"))
    ]


def first_on_offer(choice: str, environment: Environment) -> str:
    names = choice.split("|")
    for name in names[:-1]:
        if re.search(r"Candidate: \d", output_of(["apt-cache", "policy", name], environment)):
            return name
    return names[-1]


def as_root(by_hand: str, environment: Environment) -> list[str]:
    """The words that go before a command to run it as root. Asks for the password if need be."""
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo", path=environment["PATH"]):
        # Not `sudo -v`, which wants a password even from some who need none for commands.
        with started(["sudo", "true"], env=environment) as sudo:
            if sudo.wait() == 0:
                kept = "DEBIAN_FRONTEND,NEEDRESTART_MODE,http_proxy,https_proxy,no_proxy"
                return ["sudo", f"--preserve-env={kept}"]
    raise SetupError("installing packages takes root or sudo", by_hand)


def install(wanted: Sequence[str], environment: Environment) -> None:
    """Does nothing on a system without apt, where CMake names any library that it misses."""
    if not shutil.which("apt-get", path=environment["PATH"]):
        return
    choices = missing(wanted, environment)
    if not choices:
        return
    environment = {
        **environment,
        "DEBIAN_FRONTEND": "noninteractive",
        "NEEDRESTART_MODE": "l",  # Ubuntu would otherwise restart the user's services.
    }
    listed = " ".join(choice.split("|")[0] for choice in choices)
    say(f"Installing with apt: {listed}")
    by_hand = f"as root, run `apt-get install --no-install-recommends {listed}`; then try again"
    root = as_root(by_hand, environment)

    # The first finishes an interrupted call. Neither need succeed: one dead repository fails the
    # second, and a running unattended upgrade the first.
    for step in (["dpkg", "--configure", "-a"], ["apt-get", "update"]):
        try:
            run_quietly([*root, *step], environment, SetupError(" ".join(step)))
        except SetupError as error:
            say(f"warning: `{error}` failed; carrying on")

    apt = ["apt-get", "install", "--no-install-recommends", "--no-remove"]
    apt += [first_on_offer(choice, environment) for choice in choices]
    plan = output_of([*apt, "--print-uris", "--yes"], environment)
    download = re.search(r"Need to get ([\d.,]+ \w+)", plan)
    on_disk = re.search(r"After this operation, ([\d.,]+ \w+)", plan)
    if download and on_disk:
        say(f"  {download[1]} to download, {on_disk[1]} on disk")
    if re.search(r"fix-broken", plan):  # What an interrupted unpacking leaves.
        repair = ["apt-get", "install", "--fix-broken", "--no-install-recommends", "--no-remove"]
        run_quietly([*root, *repair, "--yes"], environment, SetupError("apt failed", by_hand))
    patiently = ["--yes", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=3"]
    run_quietly([*root, *apt, *patiently], environment, SetupError("apt failed", by_hand))


def install_host_compiler(newest: int, environment: Environment) -> None:
    """Adds an older g++ for nvcc, where the distribution's own is newer than `newest`."""
    own = output_of(["g++", "-dumpversion"], environment).partition(".")[0]
    if not own or int(own) <= newest:
        return
    try:
        install(["|".join(f"g++-{version}" for version in range(newest, 10, -1))], environment)
    except SetupError:
        say(f"warning: Ferry's kernels need g++ {newest} or older, which apt could not install")
