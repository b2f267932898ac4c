"""Takes each chunk of a run, and leaves its scores and files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from keepsake_ros.errors import InputError
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.generation.rollout import Chunk
from keepsake_ros.simulation.films import RevisitFigure, Video, side_by_side, write_clips
from keepsake_ros.simulation.scores import Exam, Scores


class Report:
    def __init__(
        self, exam: Exam, policies: list[str], out: Path, video: bool, clips: bool
    ) -> None:
        frames = len(exam.simulator.poses)
        self.scores = {policy: Scores(exam) for policy in policies}
        self._video = Video(out / "side_by_side.mp4") if video else None
        self._figure, self._figure_path = RevisitFigure(exam.pairs, frames), out / "revisit.png"
        self._clips = out / "clips" if clips else None
        self._progress = tqdm(total=frames, unit="frame", disable=None, leave=False)
        self._frames = 0

    def add(self, targets: Targets, chunks: Mapping[str, Chunk]) -> None:
        """Each policy's chunk, or none for frames that were observed."""
        assert targets.true_images is not None
        start, true = self._frames, list(targets.true_images)
        streams = {"true": true}
        for policy, scores in self.scores.items():
            streams[policy] = images = chunks[policy].images if chunks else true
            if any(image.shape != true[0].shape for image in images):
                height, width, _ = true[0].shape
                raise InputError(f"the generator's frames should be {width}x{height} to be scored")
            scores.add(start, targets, images, chunks[policy].prompt.hits if chunks else None)
        self._figure.add(start, streams)
        if self._video:
            self._video.add(side_by_side(streams))
        if self._clips and chunks:
            write_clips(self._clips, start, streams)
        self._frames += len(true)
        self._progress.update(len(true))

    def finish(self) -> dict[str, Any]:
        """Where the files are."""
        self._figure.save(self._figure_path)
        files = {"figure": self._figure_path, "video": self._video and self._video.path}
        files["clips"] = self._clips
        return {name: str(path.absolute()) for name, path in files.items() if path}

    def close(self) -> None:
        self._progress.close()
        if self._video:
            self._video.close()
