"""A small picture of each frame, with its depth, in one zip file."""

import base64
import io
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from keepsake_ros.intake.messages import Pixels
from keepsake_ros.pictures import sheets

THUMBNAIL_SIZE = (160, 120)
# Rendering is scored on these pictures, so their own error must be far below a rendering's.
_JPEG_OPTIONS = {"quality": 95, "subsampling": 0}


def add_thumbnail(
    archive: ZipFile, row: int, pixels: Pixels, depth: NDArray[np.float32] | None
) -> None:
    small = sheets.shrunk(pixels, *THUMBNAIL_SIZE)
    with archive.open(f"{row}.jpg", "w") as file:
        Image.fromarray(small).save(file, "JPEG", **_JPEG_OPTIONS)
    if depth is not None:
        # Blending depths would make surfaces where there are none.
        small_depth = cv2.resize(depth, small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        content = io.BytesIO()
        np.save(content, small_depth.astype(np.float16))
        archive.writestr(f"{row}.npy", content.getvalue(), ZIP_DEFLATED, compresslevel=1)


class Thumbnails(ZipFile):
    """Reads what `add_thumbnail` wrote. Close it after use."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._names = set(self.namelist())

    def image(self, row: int) -> Pixels:
        return np.array(Image.open(io.BytesIO(self.read(f"{row}.jpg"))))

    def depth(self, row: int) -> NDArray[np.float32] | None:
        """In metres, at the image's size."""
        if f"{row}.npy" not in self._names:
            return None
        return np.asarray(np.load(io.BytesIO(self.read(f"{row}.npy"))), np.float32)


def data_url(picture: Pixels, kind: str = "jpeg") -> str:
    """An RGB or RGBA picture as a `jpeg` or `png` that a page can hold within itself."""
    file = io.BytesIO()
    Image.fromarray(picture).save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
