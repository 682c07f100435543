"""The PyTorch half of models_test.cpp: pytorch_reference.py FOLDER MODEL...

Loads Ferry's MODEL.safetensors strictly into torchvision's or timm's model, and compares how the
two were initialised. Then writes MODEL.reference.safetensors: that library's own weights, and what
they compute in float64.
"""

import sys
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file, save_file

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from torch_peer import make_model

CLASSES = 37
SEED = 3
SIZE = (45, 38)


def reference_model(name: str) -> torch.nn.Module:
    if name.startswith("vit"):
        return timm.create_model(name, num_classes=CLASSES, img_size=SIZE)
    if name.startswith(("convnext", "mobilenet")):
        return timm.create_model(name, num_classes=CLASSES)
    return make_model(name, CLASSES)


def scores_of(model: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
    result = model(images)
    return result["out"] if isinstance(result, dict) else result


def in_ferrys_order(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    """Dropout draws its mask in memory order."""
    (features,) = inputs
    layout = torch.channels_last if features.dim() == 4 else torch.contiguous_format
    return features.contiguous(memory_format=layout)


def check_initialisation(ours: dict[str, torch.Tensor], theirs: dict[str, torch.Tensor]) -> None:
    for key, expected in theirs.items():
        actual = ours[key]
        assert actual.dtype == expected.dtype, key
        if expected.min() == expected.max():
            assert actual.equal(expected), key
            continue
        # Once in some million draws, PyTorch's truncated normal gives its limit of 100 deviations.
        expected = expected[expected.abs() != 2]
        noise = 6 / expected.numel() ** 0.5
        assert abs(actual.std() / expected.std() - 1) < noise, key
        assert abs(actual.mean() / expected.std()) < noise, key
        # Tells a uniform distribution from a normal one.
        assert abs(actual.abs().mean() / expected.abs().mean() - 1) < noise, key


def reference(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    for value in model.state_dict().values():
        if value.dim() == 1:
            value.add_(torch.rand_like(value) * 0.2)
    saved = {f"before.{key}": value.clone() for key, value in model.state_dict().items()}
    model.double()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.register_forward_pre_hook(in_ferrys_order)
    saved["images"] = torch.randn(3, 3, *SIZE, dtype=torch.float64)
    torch.manual_seed(SEED)
    scores = scores_of(model, saved["images"])
    scores.square().sum().backward()
    saved["training"] = scores.detach().contiguous()
    for key, weight in model.named_parameters():
        saved[f"gradient_norm.{key}"] = weight.grad.norm()
    with torch.no_grad():
        saved["inference"] = scores_of(model.eval(), saved["images"]).contiguous()
    return saved


def main() -> None:
    folder = Path(sys.argv[1])
    torch.set_num_threads(1)
    for name in sys.argv[2:]:
        torch.manual_seed(0)
        model = reference_model(name)
        theirs = {key: value.clone() for key, value in model.state_dict().items()}
        ours = load_file(folder / f"{name}.safetensors")
        model.load_state_dict(ours, strict=True)
        # No library has this U-Net, and the MobileNets start as torchvision's do.
        if not name.startswith(("unet", "mobilenet")):
            check_initialisation(ours, theirs)
        model.load_state_dict(theirs)
        save_file(reference(model), folder / f"{name}.reference.safetensors")


if __name__ == "__main__":
    main()
