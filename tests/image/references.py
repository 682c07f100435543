"""usage: references.py OUT made | tiffs | formats ARCHIVE | photos ARCHIVE | bands ARCHIVE

Puts image files in OUT, and beside each readable NAME the RGB bytes it should give, NAME.rgb.
Prints "NAME WIDTH TOLERANCE" for those, and "NAME 0 PART OF THE MESSAGE" for the others.
"""

import io
import json
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageOps

OUT = Path(sys.argv[1])
ORIENTATION = 274


def readable(name: str, file: bytes, pixels: Any = None, tolerance: int = 0) -> None:
    if pixels is None:
        pixels = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
    pixels = np.asarray(pixels, np.uint8)
    (OUT / name).write_bytes(file)
    (OUT / f"{name}.rgb").write_bytes(pixels.tobytes())
    print(name, pixels.shape[1], tolerance)


def refused(name: str, file: bytes, message: str) -> None:
    (OUT / name).write_bytes(file)
    print(name, 0, message)


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def made() -> None:
    random = np.random.default_rng(1)
    image = Image.fromarray(random.integers(0, 256, (40, 50, 3), np.uint8)).resize((203, 149))
    for kind, modes in {
        "PNG": ["1", "L", "LA", "P", "RGB", "RGBA"],
        "BMP": ["1", "L", "P", "RGB"],
        "TIFF": ["1", "L", "LA", "P", "RGB", "RGBA"],
        "GIF": ["L", "P"],
        "WEBP": ["RGB", "RGBA"],
        "PPM": ["L", "RGB"],
        "JPEG": ["L", "RGB", "CMYK"],
    }.items():
        for mode in modes:
            file = saved(image.convert(mode), kind)
            readable(f"{kind}-{mode}", file, tolerance=int(kind == "JPEG"))
    for compression in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]:
        readable(f"TIFF-{compression}", saved(image, "TIFF", compression=compression), tolerance=1)
    readable("TIFF-CMYK", saved(image.convert("CMYK"), "TIFF"), tolerance=1)
    readable("GIF-interlaced", saved(image, "GIF", interlace=True))
    readable("AVIF", saved(image, "AVIF", subsampling="4:4:4"), tolerance=2)
    readable("lossless-webp", saved(image, "WEBP", lossless=True))
    for name, options in {
        "progressive": {"progressive": True},
        "444": {"subsampling": 0},
        "422": {"subsampling": 1},
        "restarts": {"restart_marker_blocks": 3},
    }.items():
        readable(f"JPEG-{name}", saved(image, "JPEG", **options), tolerance=1)
    for code in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = code
        for kind in ["JPEG", "PNG", "WEBP", "TIFF"]:
            file = saved(image, kind, exif=exif)
            readable(f"{kind}-turned-{code}", file, tolerance=int(kind == "JPEG"))
    deep = random.integers(0, 65536, (31, 45), np.uint16)
    for kind in ["PNG", "TIFF"]:
        grey = np.repeat(np.round(deep / 257)[..., None], 3, axis=2)
        readable(f"{kind}-16", saved(Image.fromarray(deep), kind), grey)

    jpeg = saved(image, "JPEG")
    whole = Image.open(io.BytesIO(jpeg))
    readable("JPEG-without-end", jpeg[:-2], whole, 1)
    readable("JPEG-with-trailer", jpeg + b"a phone's video", whole, 1)
    for kind in ["JPEG", "PNG"]:
        refused(f"{kind}-cut", saved(image, kind)[:-900], "cut short")
    refused("progressive-cut", saved(image, "JPEG", progressive=True)[:-900], "cut short")
    for kind in ["BMP", "WEBP", "GIF", "TIFF"]:
        refused(f"{kind}-cut", saved(image, kind)[:-900], "damaged")
    for kind in ["TIFF", "PNG", "WEBP", "GIF"]:
        message = "several pages" if kind == "TIFF" else "animated"
        pages = saved(image, kind, save_all=True, append_images=[ImageOps.invert(image)])
        refused(f"{kind}-pages", pages, message)
    refused("AVIF-cut", saved(image, "AVIF")[:-900], "AVIF")
    refused("empty", b"", "an empty file")
    refused("page", b"<html>404</html>", "not an image")
    frame = jpeg.index(b"\xff\xc0") + 5
    refused("huge-jpeg", jpeg[:frame] + b"\xea\x60" * 2 + jpeg[frame + 4 :], "60000x60000 pixels")
    refused("wide-png", saved(Image.new("1", (70_000, 1)), "PNG"), "70000x1 pixels")
    refused("huge-ppm", b"P6 # note\n30000 30000 255 ", "30000x30000 pixels")


def banded(name: str, file: bytes, values: Any) -> None:
    """NAME.rgb holds every band, each scaled from its own range. Prints those ranges."""
    low, high = values.min((0, 1)).astype(float), values.max((0, 1)).astype(float)
    if values.dtype == np.uint8:
        low[:], high[:] = 0, 255
    high = np.maximum(high, low + 1)
    (OUT / name).write_bytes(file)
    scaled = np.round((values - low) / (high - low) * 255)
    (OUT / f"{name}.rgb").write_bytes(scaled.astype(np.uint8).tobytes())
    print(name, *np.stack([low, high], 1).ravel())


def tiffs() -> None:
    random = np.random.default_rng(2)
    layouts: dict[str, dict[str, Any]] = {
        "strips": {"rowsperstrip": 7},
        "tiles": {"tile": (16, 32)},
        "big": {"bigtiff": True, "byteorder": ">"},
        "deflate": {"compression": "zlib"},
    }
    for dtype in ["u1", "u2", "i2", "i4", "f2", "f4", "f8"]:
        for (layout, options), bands in zip(layouts.items(), (4, 16, 3, 5), strict=True):
            for planar in ["contig", "separate"]:
                values = random.uniform(-99 * (dtype[0] != "u"), 255, (37, 45, bands)).astype(dtype)
                stored = values if planar == "contig" else np.moveaxis(values, 2, 0)
                file = io.BytesIO()
                tifffile.imwrite(
                    file, stored, photometric="minisblack", planarconfig=planar, **options
                )
                banded(f"{dtype}-{layout}-{planar}", file.getvalue(), values)


def bands(archive: str) -> None:
    for path, file in members(archive):
        if path.suffix == ".tif":
            page = tifffile.TiffFile(io.BytesIO(file)).pages[0]
            banded(path.name, file, np.moveaxis(page.asarray(), page.axes.index("S"), 2))


def members(archive: str) -> Iterator[tuple[Path, bytes]]:
    with tarfile.open(archive) as tar:
        for member in tar:
            if file := tar.extractfile(member):
                yield Path(member.name), file.read()


def formats(archive: str) -> None:
    files = dict(members(archive))
    for path, file in files.items():
        rgba = files.get(path.parent / "expected_rgba" / f"{path.stem}.json")
        if path.name == "testorig12.jpg":
            refused(path.name, file, "12-bit JPEG")
        elif rgba:
            width, height = Image.open(io.BytesIO(file)).size
            values = np.reshape(json.loads(rgba), (height, width, 4))[..., :3]
            readable(path.name, file, np.round(values / 257) if file[24] == 16 else values)
        elif path.suffix in (".jpg", ".png", ".ppm"):
            readable(path.name, file, tolerance=int(path.suffix == ".jpg"))


def photos(archive: str) -> None:
    files = [entry for entry in members(archive) if entry[0].suffix == ".JPEG"]
    for path, file in files[::5]:
        readable(path.name, file, tolerance=1)


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:])
