"""Compares an exported model in Ferry's C++ with the module in PyTorch."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest

BIN = Path(os.environ.get("FERRY_BIN", Path(__file__).resolve().parents[2] / "build/bin"))
sys.path.insert(0, str(BIN.parent / "python"))
os.environ.setdefault("OMP_NUM_THREADS", "1")


def first_output(result):
    while not hasattr(result, "shape"):
        result = next(iter(result.values() if hasattr(result, "values") else result))
    return result


def wake(model):
    """Layers that start at zero would hide faults in the layers before them."""
    import torch

    torch.manual_seed(1)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.abs().max() < 1e-3:
                weight.normal_(0, 0.1)
    return model


def eager_steps(model, images, slopes):
    """Does what exported_steps.cpp does."""
    import torch

    model = copy.deepcopy(model).to(images.device, images.dtype)
    with torch.no_grad():
        results = {"evaluation": first_output(model.eval()(images.clone()))}
    model.train()
    saved = model.state_dict().keys()
    for step in range(3):
        torch.manual_seed(step)
        output = first_output(model(images.clone()))
        (output * slopes).sum().backward()
        results[f"{step}/output"] = output.detach()
        results |= {f"{step}/{n}": b.clone() for n, b in model.named_buffers() if n in saved}
        for name, weight in model.named_parameters():
            if weight.grad is not None:
                results[f"{step}/{name}"] = weight.grad
                weight.data -= 1e-4 * weight.grad
                weight.grad = None
    return {name: value.cpu() for name, value in results.items()}


class Comparison:
    def __init__(self, folder, model, size):
        import ferry
        import torch
        from safetensors.torch import save_file

        self.folder, self.model = folder, wake(model)
        ferry.export_model(model, torch.zeros(1, 3, size, size), folder / "model.ferry")
        # The export was traced with two images.
        self.images = torch.randn(5, 3, size, size)
        with torch.no_grad():
            self.slopes = torch.randn(first_output(model.eval()(self.images)).shape)
        self.slopes /= self.slopes[0].numel()
        save_file({"images": self.images, "slopes": self.slopes}, folder / "inputs.safetensors")

    def in_ferry(self, device, layout, precision, *more, **variables):
        from safetensors.torch import load_file

        command = [BIN / "exported_steps", "model.ferry", "inputs.safetensors", "out.safetensors"]
        done = subprocess.run(
            [*command, device, layout, precision, *more],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        self.said = done.stderr
        return load_file(self.folder / "out.safetensors")

    def check_three_steps(self, layout="nchw", **variables):
        expected = eager_steps(self.model, self.images.double(), self.slopes.double())
        found = self.in_ferry("cpu", layout, "f64", **variables)
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            assert (found[name] - value).double().norm() <= 1e-6 * value.double().norm() + 1e-9, (
                name
            )

    def check_channels_last_and_onnx(self):
        import onnxruntime
        import torch

        with torch.no_grad():
            expected = first_output(self.model.eval()(self.images))
        found = self.in_ferry("cpu", "nhwc", "f32", "model.onnx")["evaluation"]
        session = onnxruntime.InferenceSession(self.folder / "model.onnx")
        by_onnx = torch.from_numpy(session.run(None, {"images": self.images.numpy()})[0])
        for result in (found, by_onnx):
            assert (result - expected).norm() <= 1e-3 * expected.norm()

    def fused_share(self):
        fused, _, _, _, total = self.said.partition("fusion")[2].split()[:5]
        return int(fused) / int(total)


@pytest.fixture
def compare(tmp_path):
    pytest.importorskip("ferry")
    return lambda model, size=16: Comparison(tmp_path, model, size)
