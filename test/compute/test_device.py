from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from keepsake_ros.compute.arrays import DTYPES
from keepsake_ros.compute.device import choose_device, downloaded, downloaded_for_query, uploaded


def assorted_tensors():
    """Every dtype, with odd sizes that would misalign a neighbour, and awkward layouts."""
    values = torch.arange(15).reshape(3, 5)
    tensors = [values.to(getattr(torch, name)) for name in DTYPES]
    return [*tensors, values.T, values[:, ::2], values[1, 1], values[:0], values[:1, :1].float()]


def assert_same(found, expected):
    assert [(t.dtype, t.shape, t.tolist()) for t in found] == [
        (t.dtype, t.shape, t.tolist()) for t in expected
    ]


def test_tensors_go_to_the_device_and_back_unchanged(device):
    there = uploaded(assorted_tensors(), choose_device(device))
    assert {tensor.device.type for tensor in there} == {device}
    back = downloaded(there)
    assert all(tensor.is_cpu for tensor in back)
    assert_same(back, assorted_tensors())


def test_any_mixture_crosses_once_each_way(fake_gpu):
    mixture = [t.cuda() if row % 3 else t for row, t in enumerate(assorted_tensors())]
    with fake_gpu.crossings() as found:
        there = uploaded(mixture, choose_device("cuda"))
        back = downloaded_for_query(mixture)
    assert [(c.kind, c.on_query_stream) for c in found] == [("upload", False), ("download", True)]
    assert_same(there, assorted_tensors())
    assert_same(back, assorted_tensors())


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_bare_cuda_is_the_same_device_in_every_thread(fake_gpu, name):
    torch.cuda.set_device(1)
    device = choose_device(name)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: torch.ones(1, device="cuda").device.index).result() == 0
        assert pool.submit(lambda: torch.ones(1, device=device).device.index).result() == 1
