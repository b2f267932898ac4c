import pytest
import torch

from keepsake_ros.compute.kernels import in_place


@pytest.mark.parametrize("function", ["arccos", "exp"])
def test_functions_in_place_are_torchs(device, function):
    values = torch.linspace(-1, 1, 99, dtype=torch.float64, device=device)
    expected = getattr(torch, function)(values)
    assert in_place(function, values) is values
    torch.testing.assert_close(values, expected, atol=1e-14, rtol=0)
