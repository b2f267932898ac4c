"""Takes each chunk of a run, and hands it to the scores and the films."""

from collections.abc import Iterable, Mapping

from tqdm import tqdm

from keepsake_ros.errors import InputError
from keepsake_ros.generation.protocol import Targets
from keepsake_ros.generation.rollout import Chunk
from keepsake_ros.simulation.exam import Exam
from keepsake_ros.simulation.films import Films
from keepsake_ros.simulation.scores import Scores


class Report:
    def __init__(self, exam: Exam, policies: Iterable[str], films: Films | None = None) -> None:
        self.scores = {policy: Scores(exam) for policy in policies}
        self._films = films
        frames = len(exam.simulator.poses)
        self._progress = tqdm(total=frames, unit="frame", disable=None, leave=False)
        self._next_frame = 0

    def add(self, targets: Targets, chunks: Mapping[str, Chunk]) -> None:
        """Takes each policy's chunk for these targets, or no chunks if they were observed."""
        assert targets.true_images is not None
        truth = list(targets.true_images)
        streams = {"true": truth}
        for policy, scores in self.scores.items():
            chunk = chunks.get(policy)
            images = chunk.images if chunk else truth
            if any(image.shape != truth[0].shape for image in images):
                height, width, _ = truth[0].shape
                raise InputError(f"the generator's frames should be {width}x{height} to be scored")
            scores.add(self._next_frame, images, truth, chunk.hits if chunk else None)
            streams[policy] = images
        if self._films:
            self._films.add(self._next_frame, streams, is_generated=bool(chunks))
        self._next_frame += len(truth)
        self._progress.update(len(truth))

    def close(self) -> None:
        self._progress.close()
