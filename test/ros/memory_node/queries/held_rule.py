"""A rule whose long queries last until the test makes a file."""

import time
from pathlib import Path

from keepsake_ros.retrieval.frustum import Frustum


class Held(Frustum):
    def rank(self, query):
        while len(query.poses) > 100 and not Path("released").exists():
            Path("held").touch()
            time.sleep(0.02)
        return super().rank(query)
