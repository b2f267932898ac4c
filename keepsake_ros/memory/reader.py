"""The calls that only read a memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from numbers import Integral

import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.frames import PerFrame, checked_images, unit_features
from keepsake_ros.bank.keyframe import Keyframe, Origin
from keepsake_ros.compute.arrays import ArrayLike, as_integers
from keepsake_ros.compute.device import full_precision
from keepsake_ros.encoder.encoder import Encoder
from keepsake_ros.errors import InputError
from keepsake_ros.memory.conventions import Conventions
from keepsake_ros.retrieval import check_k, retrieve
from keepsake_ros.retrieval.by_image import retrieve_by_features
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import Rendered, render_bank
from keepsake_ros.schema import import_path_of
from keepsake_ros.settings.memory import MemorySettings

# What a ROS query can carry.
_MOST_SKIPPED = 2**32 - 1


class MemoryReader(ABC):
    """The half of `Memory` that needs no lock: each call reads one version of the bank."""

    settings: MemorySettings
    conventions: Conventions
    device: torch.device
    bank: Bank
    encoder: Encoder | None

    @abstractmethod
    def load_encoder(self) -> Encoder | None: ...

    @property
    def instance(self) -> str:
        """The name within which ids are unique. It changes when a snapshot is restored."""
        return self.bank.instance

    @property
    def ids(self) -> list[int]:
        """The ids of the keyframes, ascending."""
        ids: list[int] = self.bank.ids.tolist()
        return ids

    @property
    def pinned(self) -> list[int]:
        """The ids that `pin` protects, ascending."""
        return sorted(self.bank.pinned)

    @property
    def recent(self) -> list[Keyframe]:
        """The window of the last `recent_frames` frames, oldest first. A block counts as one."""
        window = self.bank.recent(self.settings.recent_frames)
        return [self.conventions.keyframe_out(keyframe) for keyframe in window]

    def __len__(self) -> int:
        """The number of keyframes."""
        return len(self.bank.keyframes)

    def __iter__(self) -> Iterator[Keyframe]:
        """The keyframes, ascending by id."""
        return map(self.conventions.keyframe_out, self.bank.keyframes)

    def __contains__(self, id: object) -> bool:
        """Whether a keyframe has this id."""
        return id in self.bank

    def __getitem__(self, id: int) -> Keyframe:
        """The keyframe with this id. Raises NotStoredError if there is none."""
        return self.conventions.keyframe_out(self.bank[id])

    def retrieve(
        self,
        poses: ArrayLike,
        k: int = 1,
        rule: str | type | None = None,
        *,
        intrinsics: ArrayLike | None = None,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
        joint: bool = False,
        skip_recent: int = 0,
    ) -> Hits:
        """Finds the keyframes that best see what cameras at these poses would see.

        Args:
            poses: (N,4,4) or (4,4): the targets.
            k: How many keyframes to return for each.
            rule: A built-in rule's name, or a subclass of `Rule` or its `module:Class`. The
                default is the setting `rule`.
            intrinsics: The targets' camera, as for `update`. The default is the newest keyframe's.
            exclude: Ids that must not be returned.
            origin: Return only "observed" or only "generated" keyframes.
            joint: Choose one set of k for all the targets together, repeated in every row.
            skip_recent: Leave out the last so many frames that were offered, which a generator
                may already have as its window. A block counts as one.

        Returns:
            (N,k) ids, scores and found flags, best first, with the keyframes and their coverage.

        Raises:
            InputError: An argument is malformed, or the query is past a limit.
        """
        bank = self.bank
        with full_precision(self.device):
            hits = retrieve(
                bank,
                self.settings,
                self.conventions.poses_in(poses),
                k,
                import_path_of(rule) if isinstance(rule, type) else rule,
                self.conventions.intrinsics_in(intrinsics),
                _excluded_ids(bank, exclude, skip_recent),
                origin,
                joint,
            )
            return self.conventions.hits_out(hits)

    def render(
        self,
        poses: ArrayLike,
        intrinsics: ArrayLike | None = None,
        *,
        k: int = 4,
        joint: bool = False,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
        skip_recent: int = 0,
    ) -> Rendered:
        """Draws what the memory knows of the views from these poses, by reprojecting keyframes.

        Args:
            poses: (N,4,4) or (4,4): the views.
            intrinsics: Their camera, as for `update`. Its width and height are the pictures'.
                The default is the newest keyframe's, and so is the size of normalised intrinsics
                that state none.
            k: How many keyframes are drawn into each view.
            joint: Draw one set of k into all the views.
            exclude: Ids that must not be drawn.
            origin: Draw only "observed" or only "generated" keyframes.
            skip_recent: Leave out the last so many frames that were offered.

        Returns:
            `images` (N,H,W,3), `mask` (N,H,W) and `depth` (N,H,W) on the memory's device, and the
            `hits` that were drawn. Where the mask is false nothing is known, and images are black.

        Raises:
            InputError: An argument is malformed, the work is past a limit, or no keyframe that
                sees the views has an image.
        """
        bank = self.bank
        newest_size = bank.keyframes[-1].intrinsics[4:] if bank.keyframes else None
        with full_precision(self.device):
            rendered = render_bank(
                bank,
                self.settings,
                self.conventions.poses_in(poses),
                self.conventions.intrinsics_in(intrinsics, newest_size),
                k,
                _excluded_ids(bank, exclude, skip_recent),
                origin,
                joint,
            )
            return self.conventions.rendered_out(rendered)

    def retrieve_by_image(
        self,
        images: PerFrame | None = None,
        k: int = 1,
        *,
        features: ArrayLike | None = None,
        exclude: Iterable[int] | None = None,
        origin: Origin | None = None,
        skip_recent: int = 0,
    ) -> Hits:
        """Finds the keyframes that look most like each image, for a robot that has lost its pose.

        Args:
            images: N images, as for `update`.
            k: How many keyframes to return for each.
            features: (N,D), in place of images.
            exclude: Ids that must not be returned.
            origin: Return only "observed" or only "generated" keyframes.
            skip_recent: Leave out the last so many frames that were offered.

        Returns:
            (N,k) hits, whose scores are cosines. One below `least_similarity` is not found.

        Raises:
            InputError: An argument is malformed, or the memory has no features to compare.
            EncoderError: The encoder could not be loaded.
        """
        check_k(k)
        with full_precision(self.device):
            if features is None:
                features = self._features_of_query(images)
            unit = unit_features(features, None, self.device)
            least = self.settings.least_similarity
            bank = self.bank
            excluded = _excluded_ids(bank, exclude, skip_recent)
            hits = retrieve_by_features(bank, unit, int(k), least, excluded, origin)
            return self.conventions.hits_out(hits)

    def _features_of_query(self, images: PerFrame | None) -> torch.Tensor:
        if images is not None:
            pixels = checked_images(self.conventions.images_in(images))
            # Loading waits for a running update, which a query should do at most once.
            if encoder := self.encoder or self.load_encoder():
                return encoder(pixels)
        raise InputError("a query by image needs images and an encoder, or features")


def check_skip_recent(skip_recent: int) -> None:
    is_integer = isinstance(skip_recent, int | Integral) and not isinstance(skip_recent, bool)
    if not (is_integer and 0 <= skip_recent <= _MOST_SKIPPED):
        raise InputError(f"skip_recent should be a number of frames, not {skip_recent!r}")


def _excluded_ids(
    bank: Bank, exclude: Iterable[int] | None, skip_recent: int
) -> Iterable[int] | None:
    check_skip_recent(skip_recent)
    if not skip_recent:
        return exclude
    given = () if exclude is None else as_integers(exclude, "exclude").tolist()
    return [*given, *(keyframe.id for keyframe in bank.recent(int(skip_recent)))]
