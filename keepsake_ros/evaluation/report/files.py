"""The three files that an evaluation leaves, and the names of its inputs in them."""

import json
from pathlib import Path
from typing import Any

from keepsake_ros.evaluation.report.tables import as_csv
from keepsake_ros.files import written_whole
from keepsake_ros.text import printable


def short_names(paths: list[Path]) -> list[str]:
    """What the results call each input: its name, or its whole path if another has that name."""
    names = [path.name for path in paths]
    return [printable(path.name if names.count(path.name) == 1 else str(path)) for path in paths]


def write_results(
    folder: Path, result: dict[str, Any], rows: list[dict[str, Any]], page: bytes
) -> dict[str, str]:
    """Replaces those of an earlier run, and gives their paths by kind."""
    contents = {
        "results.json": json.dumps(result, indent=1).encode(),
        "results.csv": as_csv(rows),
        "report.html": page,
    }
    paths = {}
    for name, content in contents.items():
        path = folder.absolute() / name
        with written_whole(path) as file:
            file.write(content)
        paths[path.suffix.lstrip(".")] = str(path)
    return paths
