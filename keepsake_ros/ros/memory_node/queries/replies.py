"""What goes into a reply, and how much may."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.keyframe import Keyframe
from keepsake_ros.compute.device import downloaded_for_query
from keepsake_ros.errors import InputError
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rendering import Rendered
from keepsake_ros.ros.convert import encoded_image, fill, image_message

# rclpy holds the GIL while it sends, so no thread could keep a larger reply from costing frames.
MAX_REPLY_BYTES = 256_000_000
MAX_REPLY_ENTRIES = 1 << 19
MAX_LISTED_IDS = 1 << 18
# An image, a mask and float32 depth.
_RENDERED_BYTES_PER_PIXEL = 3 + 1 + 4
# Describing a keyframe takes about as long as copying this much.
_DESCRIPTION_BYTES = 100_000
_KNOWN = 255


class Shipment(NamedTuple):
    """The keyframes of one reply."""

    keyframes: Sequence[Keyframe]
    # The ids whose images and tensors are left out.
    held: set[int]
    # Those that the client holds, and the memory no longer does.
    gone: list[int]
    # In bytes: a measure of the time that building the messages takes.
    effort: int

    @classmethod
    def of(
        cls, keyframes: Sequence[Keyframe], instance: str, request: Any, bank: Bank
    ) -> "Shipment":
        """Raises InputError if the reply would be past the limit.

        `request` is a Query or a GetKeyframes request. `bank` may be newer than the keyframes.
        """
        claimed = set(request.held_ids if request.held_instance == instance else ())
        held = {keyframe.id for keyframe in keyframes} if request.omit_images else claimed
        nbytes = sum(keyframe.nbytes for keyframe in keyframes if keyframe.id not in held)
        _check_size(nbytes, "ask for fewer keyframes at a time, or set omit_images")
        gone = _missing_from(bank, claimed) if bank.instance == instance else []
        return cls(keyframes, held, gone, nbytes + _DESCRIPTION_BYTES * len(keyframes))


def _missing_from(bank: Bank, ids: set[int]) -> list[int]:
    asked = np.fromiter(ids, np.int64, len(ids))
    is_missing = bank.ids.searchsorted(asked, "left") == bank.ids.searchsorted(asked, "right")
    missing: list[int] = asked[is_missing].tolist()
    return missing


def check_id_lists(*lists: Sequence[int]) -> None:
    longest = max(map(len, lists))
    if longest > MAX_LISTED_IDS:
        raise InputError(f"a request may list at most {MAX_LISTED_IDS:,} ids, not {longest:,}")


def check_entries(targets: int, k: int) -> None:
    if targets * k > MAX_REPLY_ENTRIES:
        raise InputError(
            f"{targets} targets with k = {k} make {targets * k:,} answers, and the limit for one "
            f"reply is {MAX_REPLY_ENTRIES:,}: ask for fewer at a time"
        )


def check_rendered_size(pixels: int) -> None:
    _check_size(pixels * _RENDERED_BYTES_PER_PIXEL, "render fewer views at a time")


def fill_hits(retrieval: Any, hits: Hits) -> None:
    """All but the keyframes."""
    retrieval.instance = hits.instance
    retrieval.version = hits.version
    retrieval.k = hits.ids.shape[1]
    fill(retrieval.ids, hits.ids)
    fill(retrieval.scores, hits.scores)
    fill(retrieval.coverage, hits.coverage)
    retrieval.found.extend(hits.found.ravel().tolist())


def rendered_messages(rendered: Rendered) -> tuple[list[Any], list[Any], list[Any]]:
    """The images, the masks and the depths."""
    on_host = downloaded_for_query([rendered.images, rendered.mask, rendered.depth])
    images, masks, depths = (tensor.numpy() for tensor in on_host)
    return (
        [image_message(image) for image in images],
        [encoded_image(mask * np.uint8(_KNOWN), "mono8") for mask in masks],
        [encoded_image(depth, "32FC1") for depth in depths],
    )


def _check_size(nbytes: int, advice: str) -> None:
    if nbytes > MAX_REPLY_BYTES:
        raise InputError(
            f"the reply would carry {nbytes / 1e6:.0f} MB, and the limit is "
            f"{MAX_REPLY_BYTES / 1e6:.0f} MB: {advice}"
        )
