"""A task of the user's own: a folder of images for each class."""

import io
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from opjoule.common.errors import OpjouleError
from opjoule.datasets.archives import Layout, Release
from opjoule.datasets.folders import FolderSettings, label_files, list_files, read_files
from opjoule.datasets.formats import Format
from opjoule.datasets.own import draw_splits
from opjoule.datasets.splits import Examples

if TYPE_CHECKING:  # the functions import Pillow late, since every stage imports the tasks
    from PIL.Image import Image

MAX_SIDE = 1024
_UNREAD_ENDINGS = r"\.(?i:hei[cf]|avif|jxl|svg|dng|cr[23]|nef|arw|dcm)"
_DEEP_ENDINGS = (".png", ".tif", ".tiff", ".pgm", ".ppm")  # these can hold more than 8 bits
_DARK = 16  # of 255. A picture that is nowhere brighter has lost its detail

Side = Annotated[int, Field(gt=0, le=MAX_SIDE, strict=True)]


class ImagesSettings(FolderSettings):
    size: tuple[Side, Side]
    """The height and width that every image is scaled to."""
    channels: Literal[1, 3] = 3
    bits: Annotated[int, Field(ge=8, le=32)] | None = None
    """How many bits of a deep grey image are used. By default, those of the brightest value."""

    @field_validator("size", mode="before")
    @classmethod
    def _one_number_is_a_square(cls, size: Any) -> Any:
        return (size, size) if isinstance(size, int) else size


def read_splits(release: Release, settings: ImagesSettings, seed: int) -> dict[str, Examples]:
    files = label_files(release, list_files(release, _UNREAD_ENDINGS, "PNG or JPEG"), settings)
    deep = [file.name for file in files if file.name.lower().endswith(_DEEP_ENDINGS)]
    decode = partial(_pixels, settings, _white_level(release, deep, settings.bits))
    blank = np.zeros((*settings.size, settings.channels), np.uint8)
    data = read_files(release, files, blank, decode, _thumbnail)
    return draw_splits(release.task, data, settings, seed)


def _white_level(release: Release, names: Sequence[str], bits: int | None) -> float:
    """The value that is white in the images of more than 8 bits.

    A sensor of 10 or 12 bits saves them in 16, and the file does not say so. The level is one for
    all images, so that they keep their brightness against each other.
    """
    grey, colour = {}, {}
    for name, content in release.read(names) if names else ():
        try:
            image = _opened(content)
            if _is_deep_grey(image):
                grey[name] = float(np.asarray(image).max())
            elif _is_deep_colour(image, content):
                colour[name] = float(np.asarray(image.convert("RGB")).max())
        except (OSError, SyntaxError, ValueError):
            continue  # reading it names it
    if colour and max(colour.values()) < 4 * _DARK:
        raise OpjouleError(
            f"{min(colour)} and the other 16-bit colour images of {release.task} use only their "
            "low bits, and only the high 8 can be read. Save them with 8 bits, or as grey."
        )
    if bits or not grey:
        return 2.0 ** (bits or 8)
    brightest = max(grey, key=grey.__getitem__)
    if (peak := grey[brightest]) <= 1:  # floating point, from 0 to 1
        return 1.0
    white = 2.0 ** max(math.floor(peak).bit_length(), 8)
    if white > 256 and (usual := np.median(list(grey.values()))) < white * _DARK / 256:
        raise OpjouleError(
            f"Half the images of {release.task} stay under {usual + 1:,.0f}, and would be black "
            f"beside {brightest}, which reaches {peak:,.0f}. Set `bits` to the depth of the data, "
            f"such as {max(int(usual).bit_length(), 8)}: brighter values then become white."
        )
    return white


def _opened(content: bytes) -> "Image":
    from PIL import Image

    try:
        return Image.open(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise ValueError(error) from error


def _is_deep_grey(image: "Image") -> bool:
    return image.mode.startswith(("I", "F"))


def _is_deep_colour(image: "Image", content: bytes) -> bool:
    """Pillow reads these as 8 bits, so the depth comes from the file's header."""
    if image.format == "PNG":
        return content[24] == 16
    return image.format == "TIFF" and 16 in np.ravel(image.getexif().get(258, ()))  # BitsPerSample


def _pixels(settings: ImagesSettings, white: float, content: bytes) -> np.ndarray:
    """As a viewer shows them: upright, and over white where they are transparent."""
    from PIL import Image, ImageOps

    try:
        image = ImageOps.exif_transpose(_opened(content))
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError("cannot be read as an image") from error
    if _is_deep_grey(image):
        if not (levels := np.asarray(image, np.float64)).min() >= 0:
            raise ValueError("has negative or missing values, which no picture has")
        image = Image.fromarray(np.minimum(levels * 256 / white, 255).astype(np.uint8))
    if "A" in image.getbands() or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if settings.channels == 3 else "L")
    scaled = np.asarray(image.resize(settings.size[::-1], Image.Resampling.BILINEAR))
    return scaled.reshape(*settings.size, settings.channels)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Grey, since JPEG keeps brightness far better than colour."""
    from PIL import Image

    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    return np.asarray(image.convert("L").resize((16, 16), Image.Resampling.BOX))


FORMAT = Format(
    ImagesSettings,
    Layout(
        "image",
        {"<class>/<image>": r"[^/]+\.(?i:png|jpe?g|jfif|bmp|gif|tiff?|webp|p[gp]m)"},
        "Give a folder that holds one folder of images for each class. For sound files, set "
        "`format: audio`",
        optional=(f"[^/]+{_UNREAD_ENDINGS}",),
        whole_paths=True,
    ),
    read_splits,
)
