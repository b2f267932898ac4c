import pytest

from keepsake_ros import Memory


@pytest.fixture
def replay(keepsake, tmp_path_factory):
    """Gives the command's result, with the memory that it made and each keyframe's depth."""

    def run(*arguments):
        snapshot = tmp_path_factory.mktemp("out") / "map.keepsake"
        result = keepsake("replay", *arguments, "--encoder", "none", "--save", snapshot)
        if isinstance(result, str):
            return result
        memory = Memory.load(snapshot)
        depths = [k.tensors["depth"].nanmedian().item() if k.tensors else None for k in memory]
        return result | {"memory": memory, "depths": depths, "notes": " ".join(result["notes"])}

    return run


@pytest.fixture
def every_frame(replay):
    return lambda *arguments: replay(*arguments, "--no-gate", "--policy", "unbounded")
