"""Translates torchvision's transforms, of v1 or v2, into the loader's options."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from ferry._errors import InputError

Options = dict[str, Any]
Size = tuple[int, int]

# Ferry applies these in this order. Flips and changes of type may come anywhere.
STAGES = (
    ("Resize",),
    ("CenterCrop", "RandomResizedCrop", "RandomCrop"),
    ("RandomRotation", "RandomAffine"),
    ("TrivialAugmentWide",),
    ("ColorJitter",),
    ("Normalize",),
    ("RandomErasing",),
)
CONVERSIONS = ("ToImage", "PILToTensor", "ToPureTensor", "RGB", "Identity")


def name_of(transform: Any) -> str:
    return getattr(transform, "__name__", type(transform).__name__)


def refuse(transform: Any, problem: str, hint: str = "") -> NoReturn:
    raise InputError(
        f"ferry.Loader cannot apply `{name_of(transform)}` {problem}".rstrip(),
        hint or "remove that, or apply the transform to each batch in your loop",
    )


def require(transform: Any, **wanted: Any) -> None:
    """Refuses the transform unless each of these attributes that it has is as Ferry does it."""
    for name, value in wanted.items():
        found = getattr(transform, name, value)
        found = getattr(found, "value", found)
        if (tuple(found) if isinstance(found, list) else found) != value:
            refuse(transform, f"with {name}={found!r}", f"Ferry has only {name}={value!r}")


def require_filter(transform: Any) -> None:
    require(transform, interpolation="bilinear", max_size=None)
    if transform.antialias is False:
        refuse(transform, "with antialias=False", "Ferry always antialiases, as PIL does")


def require_black_fill(transform: Any) -> None:
    fill = transform.fill
    if any(fill) if isinstance(fill, Sequence) else fill:
        refuse(transform, f"with fill={fill!r}", "Ferry fills with black")


def pair(size: int | Sequence[int]) -> Size:
    sides = [size] if isinstance(size, int) else list(size)
    return sides[0], sides[-1]


def reach(transform: Any, name: str, centre: float = 0) -> float:
    """Returns how far a range such as (-10, 10) goes to each side."""
    if not (values := getattr(transform, name)):
        return 0
    extent = float(values[1] - centre)
    lowest = max(centre - extent, 0) if centre else -extent
    if abs(values[0] - lowest) > 1e-6 or any(values[2:]):
        refuse(transform, f"with {name}={values}", "give one number, for a range on both sides")
    return round(extent, 9)


def random_resized_crop(transform: Any) -> Options:
    require_filter(transform)
    height, width = pair(transform.size)
    return {
        "crop": "random_resized",
        "image_size": [height, width],
        "crop_scale": list(transform.scale),
        # Ferry's ratio is relative to the shape of the output.
        "crop_ratio": [ratio * height / width for ratio in transform.ratio],
    }


def random_crop(transform: Any) -> Options:
    require(transform, padding_mode="constant")
    require_black_fill(transform)
    padding = transform.padding or 0
    sides = {padding} if isinstance(padding, int) else set(padding)
    if len(sides) > 1:
        refuse(transform, f"with padding={padding}", "give one number for all sides")
    return {"crop": "padded", "image_size": list(pair(transform.size)), "padding": sides.pop()}


def random_rotation(transform: Any) -> Options:
    require(transform, interpolation="nearest", expand=False, center=None)
    require_black_fill(transform)
    return {"rotate": reach(transform, "degrees")}


def random_affine(transform: Any) -> Options:
    across, down = transform.translate or (0, 0)
    if across != down:
        refuse(transform, f"with translate={transform.translate}", "give the same value twice")
    zoom = list(transform.scale or (1, 1))
    shear = reach(transform, "shear")
    return random_rotation(transform) | {"translate": across, "zoom": zoom, "shear": shear}


def trivial_augment(transform: Any) -> Options:
    require(transform, interpolation="nearest", num_magnitude_bins=31)
    require_black_fill(transform)
    return {"trivial_augment": True}


def color_jitter(transform: Any) -> Options:
    factors = {name: reach(transform, name, 1) for name in ("brightness", "contrast", "saturation")}
    return factors | {"hue": reach(transform, "hue")}


def random_erasing(transform: Any) -> Options:
    require(transform, scale=(0.02, 0.33), ratio=(0.3, 3.3))
    if transform.value not in (0, [0]):
        refuse(transform, "with a value other than 0")
    return {"erase": transform.p}


def grayscale(transform: Any) -> Options:
    require(transform, num_output_channels=1)
    return {"channels": 1}


def normalize(transform: Any) -> Options:
    def values(given: Any) -> list[float]:
        return [float(value) for value in given] if hasattr(given, "__len__") else [given]

    return {"mean": values(transform.mean), "std": values(transform.std)}


RULES: dict[str, Callable[[Any], Options]] = {
    "RandomResizedCrop": random_resized_crop,
    "RandomCrop": random_crop,
    "RandomHorizontalFlip": lambda transform: {"flip": transform.p},
    "RandomVerticalFlip": lambda transform: {"vertical_flip": transform.p},
    "RandomRotation": random_rotation,
    "RandomAffine": random_affine,
    "TrivialAugmentWide": trivial_augment,
    "ColorJitter": color_jitter,
    "RandomErasing": random_erasing,
    "Grayscale": grayscale,
    "Normalize": normalize,
}


def steps_of(transform: Any) -> Iterator[Any]:
    if name_of(transform) == "Compose":
        for inner in transform.transforms:
            yield from steps_of(inner)
    elif name_of(transform) == "Sequential":
        for inner in transform:
            yield from steps_of(inner)
    else:
        yield transform


def makes_floats(transform: Any) -> bool:
    """Whether it turns bytes into floats from 0 to 1."""
    name = name_of(transform)
    if name not in ("ToDtype", "ConvertImageDtype"):
        return name == "ToTensor"
    if str(transform.dtype) not in ("torch.float32", "torch.uint8"):
        refuse(transform, f"to {transform.dtype}", "make it torch.float32, and give dtype= instead")
    return str(transform.dtype) == "torch.float32" and getattr(transform, "scale", True)


def check_order(steps: list[Any]) -> None:
    staged = [
        (at, step) for step in steps for at, names in enumerate(STAGES) if name_of(step) in names
    ]
    for (earlier, first), (later, second) in zip(staged, staged[1:], strict=False):
        if later <= earlier:
            order = ", then ".join(" or ".join(names) for names in STAGES)
            refuse(
                second, f"after `{name_of(first)}`", f"Ferry applies at most one each of {order}"
            )


def geometry(steps: dict[str, Any], native_size: Callable[[], Size]) -> Options:
    """Returns the options for Resize and CenterCrop, and checks what a RandomCrop is cut from."""
    resize, centre = steps.get("Resize"), steps.get("CenterCrop")
    if resize:
        require_filter(resize)
        if "RandomResizedCrop" in steps:
            refuse(resize, "before `RandomResizedCrop`", "remove it; the crop resizes by itself")
    if "RandomResizedCrop" in steps:
        return {}
    keeps_shape = resize and (isinstance(resize.size, int) or len(resize.size) == 1)
    if resize and keeps_shape and centre:
        height, width = pair(centre.size)
        fraction = height / pair(resize.size)[0]
        if height != width or fraction > 1:
            refuse(centre, f"of {centre.size} after that `Resize`", "crop a square that fits")
        return {"crop": "center", "image_size": height, "center_crop": fraction}
    if centre:
        refuse(
            centre,
            "without a `Resize` of one number before it",
            "write Resize(256), CenterCrop(224)",
        )
    size = pair(resize.size) if resize else native_size()
    if keeps_shape and len(set(native_size())) > 1:
        refuse(resize, "of one number alone", "add a CenterCrop, or give a height and a width")
    if crop := steps.get("RandomCrop"):
        if pair(crop.size) != size or size[0] * native_size()[1] != size[1] * native_size()[0]:
            refuse(crop, "to another size or shape than the image's", "use RandomResizedCrop")
        return {"center_crop": 1}
    return {"crop": "none", "image_size": list(size)}


def translate(transform: Any, native_size: Callable[[], Size]) -> Options:
    """`native_size` returns the height and the width of the dataset's first image."""
    steps = list(steps_of(transform))
    known = {
        *RULES,
        *CONVERSIONS,
        "Resize",
        "CenterCrop",
        "ToTensor",
        "ToDtype",
        "ConvertImageDtype",
    }
    by_name: dict[str, Any] = {}
    for step in steps:
        name = name_of(step)
        if name not in known or not type(step).__module__.startswith(("torchvision.", "torch.")):
            refuse(
                step, "", "remove it, or apply it to each batch; docs/python.md lists the others"
            )
        if by_name.setdefault(name, step) is not step and name in RULES:
            refuse(step, "twice")
    if not [step for step in steps if makes_floats(step)]:
        raise InputError(
            "ferry.Loader gives floats, and the transform does not",
            "add ToTensor(), or ToImage() and ToDtype(torch.float32, scale=True)",
        )
    check_order(steps)
    # What the transform does not ask for stays off, and alpha is dropped as PIL drops it.
    options: Options = {"flip": 0, "mean": [0], "std": [1], "channels": 3, "background": "none"}
    for name, step in by_name.items():
        options |= RULES[name](step) if name in RULES else {}
    return options | geometry(by_name, native_size)


def first_random(transform: Any) -> str | None:
    names = map(name_of, steps_of(transform))
    return next((name for name in names if name.startswith(("Random", "Trivial", "Color"))), None)
