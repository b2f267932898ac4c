import pytest
import torch
from torch.nn import functional as F

from keepsake_ros.compute.kernels import Linear, attention, in_place, products

TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 0.06, torch.float16: 0.01}


@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_a_linear_layer_is_torchs_for_any_number_of_rows(device, dtype, gelu):
    torch.manual_seed(0)
    matrix, bias = torch.randn(40, 24) / 5, torch.randn(40)
    layer = Linear(matrix, bias, torch.device(device), dtype)
    for count in (1, 7, 900):
        rows = torch.randn(2, count, 24)
        expected = F.linear(rows, matrix, bias)
        found = layer(rows.to(device, dtype), gelu).float().cpu()
        torch.testing.assert_close(
            found, F.gelu(expected) if gelu else expected, atol=TOLERANCES[dtype], rtol=0
        )


@pytest.mark.parametrize("tokens", [2, 193, 600])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_attention_stays_exact_when_keys_share_a_large_part(device, dtype, tokens):
    torch.manual_seed(0)
    heads = torch.randn(2, tokens, 3, 3, 16) / 2
    heads[:, :, 1] += 20 * torch.randn(3, 16)
    heads = heads.to(dtype)
    queries, keys, values = heads.double().unbind(2)
    weights = torch.einsum("nqhd,nkhd->nhqk", queries, keys).softmax(-1)
    expected = torch.einsum("nhqk,nkhd->nqhd", weights, values).flatten(2)
    found = attention(heads.to(device)).double().cpu()
    torch.testing.assert_close(found, expected, atol=TOLERANCES[dtype] / 2, rtol=0)


@pytest.mark.parametrize(("rows", "columns", "length"), [(3, 0, 8), (128, 256, 1), (130, 300, 50)])
def test_products_of_any_shape_and_layout(device, rows, columns, length):
    torch.manual_seed(0)
    first, second = (torch.randn(length, count).T for count in (rows, columns))
    found = products(first.to(device), second.to(device)).cpu()
    torch.testing.assert_close(found, first @ second.T, atol=1e-4, rtol=0)


@pytest.mark.parametrize("function", ["arccos", "exp"])
def test_functions_in_place_are_torchs(device, function):
    values = torch.linspace(-1, 1, 99, dtype=torch.float64, device=device)
    expected = getattr(torch, function)(values)
    assert in_place(function, values) is values
    torch.testing.assert_close(values, expected, atol=1e-14, rtol=0)
