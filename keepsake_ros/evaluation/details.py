"""What the report needs to draw one recording."""

from typing import Any

from keepsake_ros.evaluation.map_view import MapView
from keepsake_ros.evaluation.thumbnails import data_url
from keepsake_ros.evaluation.track import Track
from keepsake_ros.pictures.sheets import evenly

MOST_ON_A_SHEET = 128


def details_of(track: Track, trials: list[dict[str, Any]]) -> dict[str, Any]:
    rows = sorted({row for trial in trials for row in _rows_shown(track, trial)})
    with track.open_thumbnails() as thumbnails:
        pictures = {row: data_url(thumbnails.image(row)) for row in rows if track.has_images}
    return {
        "seconds": track.seconds,
        "offered": track.offered,
        "map": MapView(track),
        "thumbnails": pictures,
    }


def _rows_shown(track: Track, trial: dict[str, Any]) -> list[int]:
    rows: list[int] = track.offered[evenly(trial["retained"], MOST_ON_A_SHEET)].tolist()
    if trial["coverage"]:
        rows += [frame["row"] for frame in trial["coverage"]["frames"]]
    for rule in trial["rules"].values():
        for example in rule["examples"]:
            rows.append(example["target"])
            if example["retrieved"] is not None:
                rows.append(example["retrieved"])
    return rows
