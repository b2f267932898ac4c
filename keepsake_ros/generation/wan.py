"""A generator on diffusers' Wan VACE pipeline, which completes masked video. Needs the wan extra.

The memory's render is the video, its holes are the mask, and the context set gives the reference
images. It has run only with tiny untrained weights.
"""

import math
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from keepsake_ros.bank.depth import DEPTH
from keepsake_ros.compute.device import choose_device
from keepsake_ros.errors import KeepsakeError
from keepsake_ros.generation import depth_estimator
from keepsake_ros.generation.protocol import Generated, Prompt
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.retrieval.rendering import Rendered

MODEL = "Wan-AI/Wan2.1-VACE-1.3B-diffusers"
# VACE expects this level where it is to generate.
_HOLE_GREY = 128
_WHITE = 255


class WanVace:
    def __init__(
        self,
        model: str = MODEL,
        text: str = "A camera moves through a building. The scene is still.",
        negative_text: str = "",
        steps: int = 30,
        guidance: float = 5.0,
        references: int = 4,
        depth_model: str = depth_estimator.MODEL,
        device: str = "auto",
        seed: int = 0,
    ) -> None:
        """Loads the pipeline.

        Args:
            model: A hub name or a folder in diffusers' layout.
            text: Describes the video.
            negative_text: Describes what to avoid.
            steps: Denoising steps.
            guidance: The scale of classifier-free guidance. 1 turns it off.
            references: The most keyframes that are given as reference images.
            depth_model: Gives the frames depth: a metric Depth Anything model, or "none".
            device: auto, cpu, cuda or cuda:N.
            seed: For the noise.

        Raises:
            KeepsakeError: The wan extra is not installed.
        """
        self.pipeline = _load_pipeline(model, choose_device(device))
        self._estimate_depth = None
        if depth_model != "none":
            self._estimate_depth = depth_estimator.DepthEstimator(depth_model, self.pipeline.device)
        self._references = references
        self._options = {
            "prompt": text,
            "negative_prompt": negative_text,
            "num_inference_steps": steps,
            "guidance_scale": guidance,
            "generator": torch.Generator().manual_seed(seed),
        }

    def generate(self, prompt: Prompt) -> Generated:
        """Frames for any number and size of targets."""
        rendered = prompt.render()
        images = self._completed(rendered, prompt)
        if self._estimate_depth is None:
            return Generated(images)
        return Generated(images, {DEPTH: self._estimate_depth(images, rendered.depth).half()})

    def _completed(self, rendered: Rendered, prompt: Prompt) -> list[Pixels]:
        images = list(rendered.images.numpy(force=True))
        known = list(rendered.mask.numpy(force=True))
        wanted = slice(0, len(images))
        if prompt.previous is not None:
            # The clip starts with the frame before, wholly known, so that the video runs on.
            images.insert(0, prompt.previous)
            known.insert(0, np.ones(prompt.previous.shape[:2], bool))
            wanted = slice(1, len(images))
        # The VAE takes one frame and then groups of four, so the last target is held for longer.
        padding = -(len(images) - 1) % self.pipeline.vae_scale_factor_temporal
        images += images[-1:] * padding
        known += known[-1:] * padding

        camera = prompt.targets.intrinsics
        width, height = self._model_side(camera.width), self._model_side(camera.height)
        pairs = [_masked(*frame, width, height) for frame in zip(images, known, strict=True)]
        output = self.pipeline(
            video=[video for video, _ in pairs],
            mask=[mask for _, mask in pairs],
            reference_images=self._reference_images(prompt) or None,
            width=width,
            height=height,
            num_frames=len(pairs),
            output_type="pil",
            **self._options,
        )
        size = camera.width, camera.height
        return [np.array(frame.resize(size)) for frame in output.frames[0][wanted]]

    def _model_side(self, side: int) -> int:
        """The next size that is a whole number of the transformer's patches: 16 pixels each."""
        pipeline = self.pipeline
        patch: int = pipeline.vae_scale_factor_spatial * pipeline.transformer.config.patch_size[1]
        return math.ceil(side / patch) * patch

    def _reference_images(self, prompt: Prompt) -> list[Image.Image]:
        """Every target's best keyframe first, then the second best, and so on."""
        hits = prompt.hits
        ids = dict.fromkeys(hits.ids.T[hits.found.T].tolist())
        images = [image for id in ids if (image := hits.keyframes[id].image) is not None]
        return [Image.fromarray(image.numpy(force=True)) for image in images[: self._references]]


def _masked(
    image: Pixels, known: NDArray[np.bool_], width: int, height: int
) -> tuple[Image.Image, Image.Image]:
    """A frame and its mask at the model's size. The mask is white where VACE is to generate."""
    # A pixel that resizing mixes with a hole is a hole.
    holes = cv2.resize((~known).astype(np.float32), (width, height)) > 0
    frame = np.where(holes[..., None], np.uint8(_HOLE_GREY), cv2.resize(image, (width, height)))
    return Image.fromarray(frame), Image.fromarray(holes.astype(np.uint8) * _WHITE)


def _load_pipeline(model: str, device: torch.device) -> Any:
    try:
        import diffusers
    except ImportError as error:
        raise KeepsakeError(f"Wan needs keepsake_ros[wan] ({error})") from error
    # As in diffusers' own example, the VAE stays in float32.
    vae = diffusers.AutoencoderKLWan.from_pretrained(model, subfolder="vae", dtype=torch.float32)
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    pipeline = diffusers.WanVACEPipeline.from_pretrained(model, vae=vae, dtype=dtype)
    pipeline.set_progress_bar_config(disable=None, leave=False)
    return pipeline.to(device)
