"""How keyframes hold their images and tensors: as given on the device, or smaller, or packed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch.nn.functional import interpolate

from keepsake_ros.bank.depth import DEPTH, as_grid
from keepsake_ros.bank.grids import sampled
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.bank.packed import DecodedCache, Held, Packed
from keepsake_ros.compute.device import downloaded, uploaded
from keepsake_ros.geometry.intrinsics import Intrinsics
from keepsake_ros.settings.memory import MemorySettings

# One transfer needs this much pinned memory, and as much again on the device until it is unpacked.
_MOST_BYTES_PER_TRANSFER = 1 << 28
# With compression, this share of the byte budget is for the keyframes that are in use.
DECODED_SHARE = 0.05


class Storage:
    """Turns frames into what the settings say a keyframe holds. Branches share their memory's."""

    def __init__(self, settings: MemorySettings, device: torch.device) -> None:
        self._settings = settings
        self.device = device
        self.compresses = settings.compression != "none"
        self.keeps_as_given = not self.compresses and not settings.max_stored_side
        self.cache = DecodedCache(device)

    def stored(self, keyframes: Sequence[Keyframe]) -> list[Keyframe]:
        """Copies that own their tensors, since a view would keep its caller's whole chunk alive."""
        if self.keeps_as_given:
            return self._on_device(keyframes)
        return self._on_device([self._reduced(keyframe) for keyframe in on_host(keyframes)])

    def adopted(self, keyframes: Sequence[Keyframe]) -> list[Keyframe]:
        """For those from a snapshot. What is packed stays as it is, so no loss is added twice."""
        if self.keeps_as_given and self.device.type == "cpu":
            return [_mapped(keyframe, self._with_our_cache) for keyframe in keyframes]
        return [_mapped(keyframe, self._with_our_cache) for keyframe in self.stored(keyframes)]

    def _on_device(self, keyframes: Sequence[Keyframe]) -> list[Keyframe]:
        def copies(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            on_device = uploaded(tensors, self.device)
            return [each.clone(memory_format=torch.contiguous_format) for each in on_device]

        return list(_transferred(keyframes, copies))

    def _with_our_cache(self, held: Held) -> Held:
        return replace(held, cache=self.cache) if isinstance(held, Packed) else held

    def _reduced(self, frame: Keyframe) -> Keyframe:
        image = frame.held_image
        camera = frame.intrinsics
        if isinstance(image, torch.Tensor):
            height, width = self._stored_shape(image)
            if (height, width) != image.shape[:2]:
                image = _shrunk(image, width, height)
                camera = _resized(camera, width, height)
            if self.compresses:
                image = Packed.of_image(image, self._settings.jpeg_quality, self.cache)
        tensors = {
            name: self._reduced_tensor(name, each) for name, each in frame.held_tensors.items()
        }
        earlier = tuple(map(self._reduced, frame.earlier_frames))
        return frame.holding(image, tensors, intrinsics=camera, earlier_frames=earlier)

    def _reduced_tensor(self, name: str, tensor: Held) -> Held:
        if isinstance(tensor, Packed):
            return tensor
        grid = as_grid(tensor) if name == DEPTH else None
        if grid is None:
            return Packed.of_tensor(tensor, self.cache) if self.compresses else tensor
        if (shape := self._stored_shape(grid)) != grid.shape:
            # Averaging across an edge would invent a surface between its two sides.
            tensor = sampled([grid], shape)[0]
        return Packed.of_depth(tensor, self.cache) if self.compresses else tensor

    def _stored_shape(self, picture: torch.Tensor) -> tuple[int, int]:
        height, width = picture.shape[:2]
        scale = min(self._settings.max_stored_side / max(height, width), 1) or 1
        return max(round(height * scale), 1), max(round(width * scale), 1)


def _shrunk(image: torch.Tensor, width: int, height: int) -> torch.Tensor:
    means = interpolate(image.permute(2, 0, 1)[None].float(), (height, width), mode="area")
    shrunk: torch.Tensor = means[0].permute(1, 2, 0).round().to(torch.uint8).contiguous()
    return shrunk


def _resized(camera: Intrinsics, width: int, height: int) -> Intrinsics:
    across, down = width / camera.width, height / camera.height
    # The image's corner stays where it is, half a pixel from the first pixel's centre.
    cx = (camera.cx + 0.5) * across - 0.5
    cy = (camera.cy + 0.5) * down - 0.5
    return Intrinsics(camera.fx * across, camera.fy * down, cx, cy, width, height)


def on_host(keyframes: Sequence[Keyframe]) -> Iterator[Keyframe]:
    """Each with its tensors on the host. They are read back in large batches, as needed."""
    return _transferred(keyframes, downloaded)


def tensors_of(keyframe: Keyframe) -> Iterator[torch.Tensor]:
    """Every image and named tensor of its block, decoded."""
    for frame in keyframe.block:
        if (image := frame.image) is not None:
            yield image
        yield from frame.tensors.values()


def decoded_images(keyframes: Sequence[Keyframe]) -> Iterator[list[torch.Tensor | None]]:
    """In batches, since a compressed bank may not fit in memory when it is all decoded."""
    for batch in _batches(keyframes):
        yield [keyframe.image for keyframe in batch]


def _transferred(
    keyframes: Sequence[Keyframe], transfer: Callable[[list[torch.Tensor]], list[torch.Tensor]]
) -> Iterator[Keyframe]:
    """With their tensors passed through `transfer`, many at a time. What is packed stays."""
    for batch in _batches(keyframes):
        held = [each for keyframe in batch for each in keyframe.held()]
        results = iter(transfer([each for each in held if isinstance(each, torch.Tensor)]))

        def result_for(each: Held, results: Iterator[torch.Tensor] = results) -> Held:
            return each if isinstance(each, Packed) else next(results)

        for keyframe in batch:
            yield _mapped(keyframe, result_for)


def _mapped(keyframe: Keyframe, change: Callable[[Held], Held]) -> Keyframe:
    """A copy with each image and tensor changed, in the order of `Keyframe.held`."""
    earlier = tuple(_mapped(frame, change) for frame in keyframe.earlier_frames)
    image = None if keyframe.held_image is None else change(keyframe.held_image)
    tensors = {name: change(each) for name, each in keyframe.held_tensors.items()}
    return keyframe.holding(image, tensors, earlier_frames=earlier)


def _batches(keyframes: Sequence[Keyframe]) -> Iterator[list[Keyframe]]:
    batch: list[Keyframe] = []
    size = 0
    for keyframe in keyframes:
        if batch and size + keyframe.nbytes > _MOST_BYTES_PER_TRANSFER:
            yield batch
            batch = []
            size = 0
        batch.append(keyframe)
        size += keyframe.nbytes
    yield batch
