"""cmake/Libtorch.cmake on the layouts that libtorch comes in, made of stand-in files."""

import os
import subprocess

import pytest

NEW_ABI = "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcEE\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def make_libtorch(folder, cudart=None, abi=NEW_ABI):
    files = {"lib/libtorch_cpu.so": "", "lib/libc10.so": abi, "include/ATen/ATen.h": ""}
    files["share/cmake/Torch/TorchConfigVersion.cmake"] = 'set(PACKAGE_VERSION "2.11.0")\n'
    if cudart:
        files |= {"lib/libtorch_cuda.so": "", "lib/libc10_cuda.so": f"{cudart}\n"}
    write(folder, files)


def nvcc(release):
    """One that names its version and can compile nothing."""
    return f'#!/bin/sh\necho "release {release}, unsupported GNU version"; [ "$1" = --version ]\n'


@pytest.fixture
def configure(root, tmp_path):
    """Returns CMake's exit code and its words."""
    project = f"""
        cmake_minimum_required(VERSION 3.28)
        project(probe NONE)
        list(APPEND CMAKE_MODULE_PATH "{root}/cmake")
        include(Libtorch)
        message(STATUS "cuda=${{FERRY_WITH_CUDA}} kernels=${{FERRY_WITH_KERNELS}}.")"""
    write(tmp_path, {"CMakeLists.txt": project})

    def call(*options):
        command = ["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *options]
        environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        return result.returncode, " ".join((result.stdout + result.stderr).split())

    return call


@pytest.mark.parametrize(
    "option",
    [
        "-DFERRY_TORCH_ROOT={}/my libs/torch/",
        "-DFERRY_TORCH_ROOT={}/my libs",
        "-DCMAKE_PREFIX_PATH=/nowhere;{}/my libs/torch/share/cmake",
        "-DTorch_DIR={}/my libs/torch/share/cmake/Torch",
    ],
)
def test_ways_to_name_it(configure, tmp_path, option):
    make_libtorch(tmp_path / "my libs/torch")
    code, said = configure(option.format(tmp_path))
    assert code == 0
    assert f"libtorch 2.11.0 for the CPU: {tmp_path}/my libs/torch -- cuda= kernels=." in said


def test_a_wrong_folder_is_named(configure, tmp_path):
    code, said = configure(f"-DFERRY_TORCH_ROOT={tmp_path}/nowhere")
    assert code != 0
    assert f"in {tmp_path}/nowhere. hint:" in said


def test_the_old_abi_is_refused(configure, tmp_path):
    make_libtorch(tmp_path / "torch", abi="_ZN3c106DeviceC1ERKSs\n")
    code, said = configure(f"-DFERRY_TORCH_ROOT={tmp_path}")
    assert code != 0
    assert "has the old C++ ABI" in said


def test_cuda_without_headers_is_refused(configure, tmp_path):
    make_libtorch(tmp_path / "torch", "libcudart.so.99")
    write(tmp_path, {"nvidia/cu99/lib/libcudart.so.99": "", "bin/nvcc": nvcc("11.3")})
    code, said = configure(f"-DFERRY_TORCH_ROOT={tmp_path}")
    assert code != 0
    assert "built for CUDA 99, whose headers are not on this machine" in said


def test_a_zip_whose_toolkit_cannot_compile_still_builds_for_the_gpu(configure, tmp_path):
    make_libtorch(tmp_path / "libtorch", "libcudart-9335f6a2.so.99")
    toolkit = {"bin/nvcc": nvcc("99.1"), "include/crt/host_config.h": ""}
    toolkit |= {"include/cudnn_graph.h": "", "lib64/libcudnn.so.9": ""}
    write(tmp_path, {"libtorch/lib/libcudart-9335f6a2.so.99": "", **toolkit})
    code, said = configure(f"-DFERRY_TORCH_ROOT={tmp_path}")
    assert code == 0
    assert "cuda=ON kernels=." in said
    assert "unsupported GNU version" in said
    assert "in place of its own fused kernels" in said
