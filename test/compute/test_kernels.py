import pytest
import torch

from keepsake_ros.compute.kernels import in_place, products


@pytest.mark.parametrize(("rows", "columns", "length"), [(3, 0, 8), (128, 256, 1), (130, 300, 50)])
def test_products_of_any_shape_and_layout(device, rows, columns, length):
    torch.manual_seed(0)
    first, second = (torch.randn(length, count).T for count in (rows, columns))
    found = products(first.to(device), second.to(device)).cpu()
    torch.testing.assert_close(found, first @ second.T, atol=1e-4, rtol=0)


def test_products_keep_their_bits_when_a_host_lowers_the_precision(device):
    rows = torch.randn(200, 384, generator=torch.Generator().manual_seed(0)).to(device)
    expected = products(rows, rows)
    torch.set_float32_matmul_precision("medium")
    try:
        assert torch.equal(products(rows, rows), expected)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("function", ["arccos", "exp"])
def test_functions_in_place_are_torchs(device, function):
    values = torch.linspace(-1, 1, 99, dtype=torch.float64, device=device)
    expected = getattr(torch, function)(values)
    assert in_place(function, values) is values
    torch.testing.assert_close(values, expected, atol=1e-14, rtol=0)
