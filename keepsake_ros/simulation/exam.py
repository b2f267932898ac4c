"""What every policy is scored on: one simulated run's revisits and true frames."""

from functools import cache, lru_cache

import numpy as np
import torch

from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.intake.messages import Pixels
from keepsake_ros.measures.lpips import Lpips
from keepsake_ros.measures.quality import psnr, ssim
from keepsake_ros.measures.revisits import Alignment, Revisit, find_revisits, retraced
from keepsake_ros.measures.sampling import middles
from keepsake_ros.pictures.sheets import evenly
from keepsake_ros.simulation.settings import SAMPLES
from keepsake_ros.simulation.simulator import Simulator

_MOST_SSIM_FRAMES = 100
_DEPTH_SAMPLES = 16
# An alignment has two float32 coordinates and a flag for each pixel.
_ALIGNMENT_BYTES_PER_PIXEL = 9
_ALIGNMENT_CACHE_BYTES = 64_000_000


class Exam:
    """It depends on no policy, so any number of runs can share it.

    Attributes:
        revisits: The pairs of frames that `revisit_psnr` compares.
        retraced: The pairs that the `round_trip` scores compare. Empty on other paths.
        scene_depth: The median distance to what the camera sees, in metres.
    """

    def __init__(
        self,
        simulator: Simulator,
        judge: Encoder | None = None,
        lpips: Lpips | None = None,
        samples: int = SAMPLES,
    ) -> None:
        """The two networks are slow, so each sees only `samples` evenly spread frames."""
        self.simulator, self.judge, self._lpips = simulator, judge, lpips
        camera, frames = simulator.camera, range(len(simulator.poses))
        alignment_bytes = _ALIGNMENT_BYTES_PER_PIXEL * camera.width * camera.height
        self.alignment = lru_cache(_ALIGNMENT_CACHE_BYTES // alignment_bytes)(self._alignment)
        self.true_feature = cache(self._true_feature)

        depths = [simulator.view(frame).depth for frame in evenly(frames, _DEPTH_SAMPLES)]
        self.scene_depth = float(np.median(depths))
        self.retraced = retraced(simulator.poses)
        self.revisits = self._find_revisits()

        generated, returning = frames[1:], [pair.again for pair in self.retraced]
        self.judged = middles(generated, samples)
        groups = {"truth": generated, "round_trip": returning}
        self._with_ssim = {name: middles(each, _MOST_SSIM_FRAMES) for name, each in groups.items()}
        self._with_lpips = {name: middles(each, samples) for name, each in groups.items()}

    def compare(self, group: str, frame: int, first: Pixels, second: Pixels) -> dict[str, float]:
        """The scores of the group `truth` or `round_trip` that are taken at this frame."""
        scores = {f"{group}.psnr": psnr(first, second)}
        if frame in self._with_ssim[group]:
            scores[f"{group}.ssim"] = ssim(first, second)
        if self._lpips and frame in self._with_lpips[group]:
            scores[f"{group}.lpips"] = self._lpips(first, second)
        return scores

    def feature(self, image: Pixels) -> torch.Tensor:
        """The judge's, of unit length."""
        assert self.judge is not None
        return torch.nn.functional.normalize(self.judge([torch.from_numpy(image)]))[0]

    def _true_feature(self, frame: int) -> torch.Tensor:
        return self.feature(self.simulator.view(frame).image)

    def _find_revisits(self) -> list[Revisit]:
        poses, stamps = self.simulator.poses, self.simulator.stamps
        turns_on_the_spot = not np.ptp(poses[:, :3, 3], axis=0).any()
        if self.retraced and turns_on_the_spot:
            # These are the paper's round trips, on which every retraced frame counts.
            return self.retraced
        pairs = find_revisits(poses, stamps, has_depth=True, scene_depth=self.scene_depth)
        return [pair for pair in pairs if self.alignment(pair).is_usable]

    def _alignment(self, pair: Revisit) -> Alignment:
        simulator = self.simulator
        return Alignment.between(
            simulator.poses[pair.first],
            simulator.poses[pair.again],
            simulator.camera,
            simulator.view(pair.first).depth,
            simulator.view(pair.again).depth,
        )
