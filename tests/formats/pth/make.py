"""Wrote the files beside it, with PyTorch 2.11. Each under good/ holds expected.safetensors."""

import argparse
import collections
import copy
import os
import pickle
import zipfile
from pathlib import Path

import numpy
import safetensors.torch
import torch

HERE = Path(__file__).parent


class RunsACommand:
    def __reduce__(self):
        return os.mkdir, ("made-by-a-pickle",)


def save(name, content, **options):
    path = HERE / f"{name}.pth"
    path.parent.mkdir(exist_ok=True)
    torch.save(content, path, **options)


def make_model():
    torch.manual_seed(0)
    layers = {
        "conv": torch.nn.Conv2d(3, 2, 2),
        "norm": torch.nn.BatchNorm2d(2),
        "half_size": torch.nn.Sequential(torch.nn.Linear(2, 3).half()),
        "fc": torch.nn.Linear(3, 2).bfloat16(),
    }
    model = torch.nn.Sequential(collections.OrderedDict(layers))
    model.register_buffer("nothing", torch.zeros(0, 3))
    return model


def as_views(weights):
    """The same values: channels-last, transposed, at an offset, every other, and repeated."""
    views = dict(weights)
    views["conv.weight"] = weights["conv.weight"].contiguous(memory_format=torch.channels_last)
    views["fc.weight"] = weights["fc.weight"].t().contiguous().t()
    views["conv.bias"] = torch.cat([torch.rand(5), weights["conv.bias"]])[5:]
    views["fc.bias"] = weights["fc.bias"].repeat_interleave(2)[::2]
    views["norm.weight"] = views["norm.running_var"] = torch.ones(1).expand(2)
    return views


def checkpoint_of(model):
    trained = copy.deepcopy(model)
    optimizer = torch.optim.Adam(trained.parameters())
    sum(weight.float().sum() for weight in trained.parameters()).backward()
    optimizer.step()
    return {
        "epoch": 3,
        "best": torch.tensor(0.9),
        "args": argparse.Namespace(lr=0.1, data=Path("/data"), seed=2**70, tags={"a"}, raw=b"\0"),
        "history": numpy.arange(3.0),
        "model_ema": trained.state_dict(),
        "opt": optimizer.state_dict(),
        "trap": RunsACommand(),
    }


def main():
    model = make_model()
    weights = model.state_dict()
    safetensors.torch.save_file(weights, HERE / "expected.safetensors")
    legacy = {"_use_new_zipfile_serialization": False}
    rest = checkpoint_of(model)

    save("good/plain", weights)
    save("good/legacy", weights, **legacy)
    save("good/views", as_views(weights))
    save("good/legacy-views", as_views(weights), **legacy)
    save("good/parameters", model.state_dict(keep_vars=True))
    save("good/checkpoint", {**rest, "model": weights})
    save("good/legacy-checkpoint", {**rest, "state_dict": weights}, **legacy)
    save("good/own-key-protocol-5", {**rest, "my_cnn": weights}, pickle_protocol=5)
    save("good/tuple", (weights, rest["opt"], 3))
    save("good/whole-model", model)
    with (
        zipfile.ZipFile(HERE / "good/plain.pth") as stored,
        zipfile.ZipFile(HERE / "good/deflated.pth", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))
    torch.serialization.set_crc32_options(False)
    save("good/no-checksums", as_views(weights))

    save("bad/several-models", {"generator": weights, "critic": weights})
    save("bad/no-tensors", {"epoch": 3})
    save("bad/sparse", {"weight": torch.eye(2).to_sparse()})
    save("bad/complex", {"weight": torch.ones(2, dtype=torch.complex64)})
    save("bad/expanded", {"weight": torch.ones(1).expand(10**6, 10**6)})
    (HERE / "bad/plain-pickle.pth").write_bytes(pickle.dumps({"a": 1}))
    torch.jit.trace(torch.nn.Identity(), torch.ones(1)).save(HERE / "script.pth")
    with (
        zipfile.ZipFile(HERE / "script.pth") as whole,
        zipfile.ZipFile(HERE / "bad/torchscript.pth", "w") as kept,
    ):
        # The rest records the paths of the machine that traced it.
        for name in whole.namelist():
            if "debug" not in name:
                kept.writestr(name, whole.read(name))
    (HERE / "script.pth").unlink()


if __name__ == "__main__":
    main()
