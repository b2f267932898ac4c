import importlib.util
from pathlib import Path

import grimp
import pytest

from keepsake_ros.evaluation import cache
from keepsake_ros.evaluation.features import ENCODING_CODE


def test_a_pattern_that_matches_no_code_is_an_error():
    with pytest.raises(FileNotFoundError, match=r"matches encoder\.py"):
        cache.code_key("encoder/*.py", "encoder.py")


def test_the_key_follows_an_edit_at_any_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    file = tmp_path / "policies/plus/policy.py"
    file.parent.mkdir(parents=True)
    keys = []
    for text in ("x = 1", "x = 2", "x = 1"):
        file.write_text(text)
        keys.append(cache.code_key.__wrapped__(cache.ALL_CODE))
    assert keys[0] == keys[2] != keys[1]


def test_the_features_key_covers_all_that_the_encoder_imports():
    graph = grimp.build_graph("keepsake_ros", cache_dir=None)
    encoder = "keepsake_ros.encoder.encoder"
    modules = graph.find_upstream_modules(encoder) | {encoder}
    needed = {Path(importlib.util.find_spec(module).origin) for module in modules}
    assert needed <= {file for pattern in ENCODING_CODE for file in cache.code_files(pattern)}
