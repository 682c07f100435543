#!/bin/sh
# usage: use-torch [PYTHON | LIBTORCH_FOLDER]
#
# Points the programs of this bundle or prefix at this machine's libtorch: by default, python3's torch.
# Run it once after unpacking.
set -eu
version="@TORCH_VERSION@"
cuda="@CUDA_MAJOR@"

fail() {
  printf 'error: %s\nhint: %s\n' "$1" "this Ferry needs libtorch $version${cuda:+ for CUDA $cuda}; name a Python that has it, or its folder" >&2
  exit 2
}

given=${1:-python3}
if [ -d "$given" ]; then
  torch=$(cd "$given" && pwd)
else
  torch=$("$given" -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])" 2>/dev/null) ||
    fail "$given has no torch"
fi

# libtorch keeps no binary compatibility between releases.
grep -qs "PACKAGE_VERSION \"$version" "$torch/share/cmake/Torch/TorchConfigVersion.cmake" ||
  fail "$torch does not hold libtorch $version"
[ -z "$cuda" ] || grep -qs "libcudart[-0-9a-f]*\.so\.$cuda" "$torch/lib/libc10_cuda.so" ||
  fail "the libtorch in $torch is not built for CUDA $cuda"

ln -sfn "$torch" "$(dirname "$(readlink -f "$0")")/@LINK@"
echo "Using the libtorch in $torch" >&2
