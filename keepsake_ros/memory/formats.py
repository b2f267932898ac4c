"""Brings the manifest of an older snapshot up to the current format.

Every format stays readable, and test/data has a sample of each.
"""

from typing import Any

FORMAT = 2


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """In the current form. Its "format" still says what the file has."""
    if manifest["format"] < 2:
        manifest = _from_1_to_2(manifest)
    return manifest


def _from_1_to_2(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 2 added blocks of frames, the caller's conventions and the clock's latest stamp."""
    since = manifest["clock_since"]
    stamps = [
        entry["stamp_ns"]
        for entry in manifest["keyframes"]
        if entry["id"] >= since and not entry["generation"]
    ]
    return manifest | {
        "conventions": {},
        "clock": {"since": since, "latest_ns": max(stamps, default=0)},
        "keyframes": [
            entry | {"earlier_frames": [], "colour_grid": None} for entry in manifest["keyframes"]
        ],
    }
