import numpy as np
import pytest
from support import ROOT

from keepsake_ros import InputError, Memory, Settings
from keepsake_ros.cli import settings as reference
from keepsake_ros.policies import POLICIES
from keepsake_ros.retrieval import RULES


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"bugdet": 3}, "unknown setting 'bugdet': the nearest is 'budget'"),
        ({"budget": 0}, "'budget' is 0, but should be an integer from 1 to 65536"),
        ({"budget": 2.5}, "an integer"),
        ({"budget": True}, "an integer"),
        ({"pose_weight": float("nan")}, "a number from 0 to 1"),
        ({"pin_first": "maybe"}, "true or false"),
        ({"encoder": 5}, "some text"),
        ({"policy": "lru"}, "should be 'keepsake_plus'"),
        ({"device": "tpu"}, "auto, cpu, cuda"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(InputError, match=message):
        Memory(**values)


def test_integers_serve_as_floats():
    settings = Memory(pose_weight=1, budget=np.int64(8)).settings
    assert (repr(settings.pose_weight), repr(settings.budget)) == ("1.0", "8")


@pytest.mark.parametrize(
    "content",
    [
        b"budget: 8\ngate_distance: 1e-3\n",
        b"\xef\xbb\xbf# mine\r\n\r\nbudget: 8\r\ngate_distance: 0.001\r\n",
        b"/**:\n  ros__parameters: {use_sim_time: true, budget: 8, gate_distance: 0.001}\n",
        b"robot:\n  keepsake:\n    ros__parameters: {budget: 8, gate_distance: 0.001}\n"
        b"amcl:\n  ros__parameters: {alpha1: 0.2}\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "settings.yaml").write_bytes(content)
    assert Settings.from_file(tmp_path / "settings.yaml") == Settings(budget=8, gate_distance=0.001)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"/**:\n\tros__parameters:\n", "not valid YAML.*line 2"),
        ("budget: 8".encode("utf-16"), "not UTF-8"),
        (b"budget = 8", "name: value"),
        (b"amcl:\n  ros__parameters: {alpha1: 0.2}\n", "no ros__parameters for 'keepsake'"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, content, message):
    (tmp_path / "settings.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Settings.from_file(tmp_path / "settings.yaml")


def test_the_paper_preset():
    building = Settings.from_file(ROOT / "config/building.yaml")
    assert (building.budget, building.compression) == (65536, "jpeg")
    paper = Settings.from_file(ROOT / "config/paper.yaml")
    assert (paper.encoder, paper.preprocess) == ("facebook/dinov2-base", "crop")
    assert (paper.budget, paper.chunk, paper.gate, paper.rule) == (32, 76, False, "memcam")


def test_the_schema_offers_exactly_the_policies_and_rules_that_exist():
    assert set(Settings.fields["policy"].choices) == set(POLICIES)
    assert Settings.fields["rule"].choices == tuple(RULES)


def test_the_reference_page_is_current():
    page = (ROOT / "docs/settings.md").read_text()
    assert reference.describe(reference.run(None)) in page, "paste in `keepsake settings`"


@pytest.mark.parametrize(
    "name", ["bugdet", "budgets", "Budget", "world-frame", "polcy", "encodor", "rul"]
)
def test_a_slip_in_a_shared_section_is_refused(tmp_path, name):
    (tmp_path / "shared.yaml").write_text(f"/**:\n  ros__parameters: {{{name}: 3}}")
    with pytest.raises(InputError, match="the nearest is"):
        Settings.from_file(tmp_path / "shared.yaml")


def test_other_nodes_parameters_in_a_shared_section_are_ignored_aloud(tmp_path, caplog):
    names = [
        "base_frame",
        "odom_frame",
        "camera_name",
        "min_range",
        "num_threads",
        "device_id",
        "rate",
    ]
    (tmp_path / "shared.yaml").write_text(f"/**:\n  ros__parameters: {dict.fromkeys(names, 1)}")
    assert Settings.from_file(tmp_path / "shared.yaml") == Settings()
    assert len(caplog.records) == len(names)


@pytest.mark.parametrize(
    "text", ["more_images: [a, b]", "/**: {ros__parameters: {more_images: [a, b]}}"]
)
def test_further_cameras_can_be_a_list_in_any_file(tmp_path, text):
    (tmp_path / "cameras.yaml").write_text(text)
    assert Settings.from_file(tmp_path / "cameras.yaml") == Settings(more_images="a,b")
