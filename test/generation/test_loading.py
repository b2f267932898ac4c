import pytest

from keepsake_ros import InputError, KeepsakeError
from keepsake_ros.generation.loading import load_generator
from keepsake_ros.generation.settings import GeneratorSettings


class Model:
    def __init__(self, seed, level=0):
        self.seed, self.level = seed, level

    def generate(self, prompt): ...


def test_a_generator_loads_by_its_import_path_with_options_and_the_seed():
    name = f"{__name__}:Model"
    made = load_generator(GeneratorSettings(generator=name, generator_options="level=1e-4", seed=4))
    assert (made.seed, made.level) == (4, 1e-4)


def test_a_fault_in_importing_a_generator_shows_its_line(tmp_path, monkeypatch, capsys):
    (tmp_path / "faulty_model.py").write_text("import math\nmath.nothing")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeepsakeError, match="the generator failed with AttributeError"):
        load_generator(GeneratorSettings(generator="faulty_model:Model"))
    assert 'faulty_model.py", line 2' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"generator": "nowhere:Model"}, "No module named 'nowhere'"),
        ({"generator": "fractions:Fraction"}, "no method generate"),
        ({"generator_options": "steps=3"}, "unexpected keyword argument 'steps'"),
        ({"generator_options": "steps"}, "name=value pairs"),
        ({"generator_options": "depth=rough"}, "depth should be one of"),
    ],
)
def test_a_generator_that_does_not_load_says_why(values, message):
    with pytest.raises(InputError, match=message):
        load_generator(GeneratorSettings(**values))
