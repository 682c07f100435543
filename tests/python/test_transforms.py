"""An ImageFolder and its transform give what a DataLoader gives, or are refused by name."""

import pytest
from conftest import DEVICES

torch = pytest.importorskip("torch")
ferry = pytest.importorskip("ferry")
torchvision = pytest.importorskip("torchvision")
from torchvision import transforms as v1  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "steps",
    [
        [v1.Resize(110), v1.CenterCrop(96), v1.ToTensor(), v1.Normalize(MEAN, STD)],
        [v2.Resize(110), v2.CenterCrop(96), *FLOATS, v2.Normalize(MEAN, STD)],
        [v1.Grayscale(), v1.Resize((90, 120)), v1.ToTensor(), v1.Normalize(0.5, 0.25)],
        [v2.Resize((100, 100)), *FLOATS],
    ],
)
def test_a_fixed_transform_gives_the_data_loaders_batches(photos, steps, device):
    folder = ImageFolder(photos, v1.Compose(steps))
    subset = torch.utils.data.Subset(
        torch.utils.data.Subset(folder, range(59, 9, -1)), range(1, 46)
    )
    ours = ferry.Loader(subset, batch_size=8, num_workers=4, pin_memory=True, device=device)
    theirs = torch.utils.data.DataLoader(subset, batch_size=8)
    assert len(ours) == len(theirs) and ours.classes == folder.classes
    for (images, labels), (expected, wanted) in zip(ours, theirs, strict=True):
        assert torch.equal(labels.cpu(), wanted)
        assert (images.shape, images.stride(), images.dtype) == (
            expected.shape,
            expected.stride(),
            expected.dtype,
        )
        assert (images.cpu() - expected).abs().max() < 2.1 / 255 / min(STD)


def test_images_keep_their_size_without_a_resize(numbered):
    folder = ImageFolder(numbered, v1.ToTensor())
    images, _ = next(iter(ferry.Loader(folder, 48, device="cpu")))
    assert torch.allclose(images, torch.stack([image for image, _ in folder]), atol=1e-6)


@pytest.mark.parametrize("t", [v1, v2])
def test_random_transforms_become_the_options_of_the_same_name(photos, t):
    steps = [
        t.RandomResizedCrop((32, 64), scale=(0.5, 1), ratio=(1.5, 2.5)),
        t.RandomHorizontalFlip(0.3),
        t.RandomVerticalFlip(),
        t.RandomAffine(10, translate=(0.1, 0.1), scale=(0.9, 1.2), shear=5),
        t.TrivialAugmentWide(),
        t.ColorJitter(0.4, 1.5, 0, 0.1),
        v1.ToTensor(),
        t.Normalize(MEAN, STD),
        t.RandomErasing(0.25),
    ]
    options = {
        "image_size": [32, 64],
        "crop": "random_resized",
        "crop_scale": (0.5, 1),
        "flip": 0.3,
    }
    options |= {"crop_ratio": (0.75, 1.25), "vertical_flip": 0.5, "rotate": 10, "translate": 0.1}
    options |= {"zoom": (0.9, 1.2), "shear": 5, "trivial_augment": True, "brightness": 0.4}
    options |= {"contrast": 1.5, "hue": 0.1, "mean": MEAN, "std": STD, "erase": 0.25}
    translated = ferry.Loader(ImageFolder(photos, t.Compose(steps)), 8, shuffle=True)
    for found, expected in zip(translated, ferry.Loader(photos, 8, **options), strict=True):
        assert torch.equal(found[0], expected[0])


def test_a_padded_crop_moves_the_image_over_black(numbered):
    steps = v1.Compose([v1.RandomCrop(8, padding=2), v1.ToTensor()])
    images, labels = next(iter(ferry.Loader(ImageFolder(numbered, steps), 48, True, device="cpu")))
    lit = (images[labels > 0, 0] > 0).sum((1, 2))
    assert set(lit.tolist()) <= {36, 42, 48, 49, 56, 64} and len(set(lit.tolist())) > 3


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([v1.Resize((8, 8)), v1.GaussianBlur(3)], "`GaussianBlur`"),
        ([v1.Resize((8, 8)), lambda image: image], "`<lambda>`"),
        ([v2.RandomResizedCrop(8, interpolation=v2.InterpolationMode.BICUBIC)], "'bicubic'"),
        ([v2.Resize((8, 8), antialias=False)], "antialias=False"),
        ([v1.ColorJitter(0.1), v1.RandomResizedCrop(8)], "after `ColorJitter`"),
        ([v1.Resize(32), v1.RandomCrop(24)], "one number alone"),
        ([v1.Resize((32, 32)), v1.RandomCrop(24)], "`RandomCrop` to another size"),
        ([v1.CenterCrop(8)], "without a `Resize`"),
        ([v2.Resize((8, 8)), v2.RandomRotation((0, 90))], "degrees="),
        ([v1.Resize((8, 8)), v1.RandomRotation(9, fill=255)], "fills with black"),
        ([v1.Resize((8, 8)), v1.RandomHorizontalFlip(), v1.RandomHorizontalFlip()], "twice"),
    ],
)
def test_what_ferry_would_do_otherwise_is_refused(photos, steps, said):
    with pytest.raises(ferry.InputError, match=said):
        ferry.Loader(photos, transform=v1.Compose([*steps, v1.ToTensor()]))


def test_other_datasets_are_refused(photos):
    class WithPaths(ImageFolder):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    crop = v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()])
    for data, said in [
        (WithPaths(photos, crop), "cannot read a `WithPaths`"),
        (ImageFolder(photos, crop, target_transform=float), "target_transform"),
        (ImageFolder(photos, crop), "only with shuffle=True"),
        (ImageFolder(photos, v1.Resize((8, 8))), "add ToTensor"),
    ]:
        with pytest.raises(ferry.InputError, match=said):
            ferry.Loader(data)
