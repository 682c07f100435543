"""usage: references.py OUT pixels | draws

pixels: puts images in OUT with what torchvision makes of each, and prints a line a case.
draws: prints the mean and deviation of what torchvision's random transforms choose.
"""

import sys
from pathlib import Path

import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tv

OUT = Path(sys.argv[1])
SIDE = 64
DRAWS = 2000


def picture(channels: int, height: int, width: int) -> torch.Tensor:
    """Smooth shapes under noise, short of black and white."""
    shapes = tv.resize(torch.rand(channels, 5, 5), [height, width])
    return (20 + 160 * shapes + 60 * torch.rand(channels, height, width)).byte()


def case(source: torch.Tensor, result: torch.Tensor, *words: object) -> None:
    name = str(len(list(OUT.iterdir())))
    for suffix, image in {".source": source, ".result": result}.items():
        (OUT / (name + suffix)).write_bytes(image.permute(1, 2, 0).numpy().tobytes())
    print(name, *source.shape, *words)


def geometry(channels: int) -> None:
    for height, width in [(375, 500), (64, 64), (20, 31), (65, 900), (700, 63)]:
        source = picture(channels, height, width)
        resized = tv.resize(source, [SIDE, SIDE])
        case(source, resized, "resize", 0, 0)
        case(source, tv.hflip(resized), "resize", 1, 0)
        case(source, tv.vflip(resized), "resize", 0, 1)
        case(source, tv.center_crop(tv.resize(source, [73]), [SIDE]), "center", 0.875)
        mask = tv.resize(source[:1], [SIDE, SIDE], v2.InterpolationMode.NEAREST_EXACT)
        case(torch.cat([source, source[:1]]), torch.cat([resized, mask]), "resize", 0, 0)
    source = picture(channels, SIDE, SIDE)
    case(source, tv.crop(tv.pad(source, [4]), 1, 6, SIDE, SIDE), "shift", 2, -3)
    for angle, x, y, zoom, shear_x, shear_y, centre in [
        (31, 0, 0, 1, 0, 0, SIDE / 2),
        (-100, 5, -9, 1.3, 12, 0, SIDE / 2),
        (0, 0, 0, 1, 25, 0, 0),
        (0, 0, 0, 1, 0, -40, 0),
    ]:
        result = tv.affine(source, angle, [x, y], zoom, [shear_x, shear_y], center=[centre] * 2)
        case(source, result, "warp", angle, x, y, zoom, shear_x, shear_y, centre)


def colour(channels: int) -> None:
    source = picture(channels, SIDE, SIDE)
    for name in ["brightness", "contrast", "saturation", "sharpness"]:
        for amount in [0.01, 0.6, 1.99]:
            case(source, getattr(tv, f"adjust_{name}")(source, amount), name, amount)
    for turn in [-0.5, -0.1, 0.03, 0.4]:
        case(source, tv.adjust_hue(source, turn), "hue", turn)
    for bits in [2, 5, 8]:
        case(source, tv.posterize(source, bits), "posterize", bits)
    for threshold in [0, 127.5, 255]:
        case(source, tv.solarize(source, threshold), "solarize", threshold)
    for image in [source, source // 64, torch.full_like(source, 9)]:
        case(image, tv.autocontrast(image), "autocontrast", 0)
        case(image, tv.equalize(image), "equalize", 0)


def pixels() -> None:
    for channels in [1, 3]:
        geometry(channels)
        colour(channels)


def summarise(name: str, values: list[float]) -> None:
    tensor = torch.tensor(values, dtype=torch.float64)
    print(name, tensor.mean().item(), tensor.std().item())


def draws() -> None:
    for name, shape in {"photo": (375, 500), "strip": (20, 500)}.items():
        image = torch.zeros(1, *shape)
        crops = [v2.RandomResizedCrop(SIDE).make_params([image]) for _ in range(DRAWS)]
        for key in ["left", "top", "width", "height"]:
            summarise(f"{name}_{key}", [crop[key] for crop in crops])

    white = torch.ones(1, SIDE, SIDE)
    erasing = v2.RandomErasing(0.5)
    summarise("erased", [1 - erasing(white).mean().item() for _ in range(DRAWS)])

    pair, labels = torch.stack([white, white]), torch.tensor([0, 1])
    for name, mix in {
        "mixup": v2.MixUp(alpha=0.2, num_classes=2),
        "cutmix": v2.CutMix(alpha=1.0, num_classes=2),
    }.items():
        summarise(name, [mix(pair, labels)[1][0, 1].item() for _ in range(DRAWS)])

    source = picture(3, SIDE, SIDE)
    (OUT / "source").write_bytes(source.permute(1, 2, 0).numpy().tobytes())
    for name, transform in {
        "trivial": v2.TrivialAugmentWide(),
        "jitter": v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
        "affine": v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10),
    }.items():
        changes = [transform(source).float() - source for _ in range(DRAWS)]
        summarise(name, [change.abs().mean().item() for change in changes])


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_num_threads(1)
    globals()[sys.argv[2]]()
