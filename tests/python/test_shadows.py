"""The client's side of device buffers, without a GPU: a host buffer stands in for its memory."""

import functools
import gc
import os
from unittest import mock

import numpy as np
import pytest

import lutd

TABLE = np.arange(3000, dtype=np.float32).reshape(1000, 3)


@pytest.fixture
def gpu(monkeypatch):
    gpu = mock.Mock(ordinal=0)
    open_session, allocate = lutd._native.open_session, lutd._native.allocate
    monkeypatch.setattr(lutd._native, "open_session", lambda *a: (*open_session(*a)[:2], b"uuid"))
    monkeypatch.setattr(lutd._native, "allocate", lambda s, n, _, end: allocate(s, n, False, end))
    for module in (lutd._sessions, lutd._lanes):
        monkeypatch.setattr(module, "find_gpu", lambda uuid: gpu)
    for module in (lutd._sessions, lutd._buffers):
        monkeypatch.setattr(module, "check_process", lambda: None)
    return gpu


def memory_of(array):
    address = array.__cuda_array_interface__["data"][0]
    size = np.prod(array.shape) * array.dtype.itemsize
    return lutd._buffers.bytes_at(array, address, size).view(array.dtype).reshape(array.shape)


@pytest.fixture
def client(gpu, connect, module_daemon):
    with connect(module_daemon.address) as client:
        client.put("t", TABLE)
        yield client


def test_lookups_reach_the_memory_after_its_kernels(client, gpu):
    indices = client.empty(64, np.int32, device="cuda")
    out = client.empty((64, 3), np.float32, device="cuda")
    gpu.synchronize.side_effect = functools.partial(memory_of(indices).fill, 7)
    assert client.gather("t", indices, out=out) is out
    assert (memory_of(out) == TABLE[7]).all()

    split = client.lookup([lutd.Gather("t", range(64), out=out), lutd.Gather("t", indices)])
    assert np.array_equal(memory_of(out), TABLE[:64])
    assert (split.arrays[1] == TABLE[7]).all()


def test_so_does_a_pipeline(client, gpu, monkeypatch):
    indices = client.empty(300_000, np.int32, device="cuda")
    gpu.synchronize.side_effect = functools.partial(memory_of(indices).fill, 7)
    monkeypatch.setattr(lutd._lanes.Lanes, "prepare", None)
    monkeypatch.setattr(lutd._requests, "_is_small", lambda batches: False)
    assert (client.gather("t", indices) == TABLE[7]).all()


def test_a_buffer_is_released_after_its_kernels(client, gpu):
    array = client.empty(4, np.int32, device="cuda")
    span = array.__cuda_array_interface__["data"][0], 16
    was_mapped = []
    gpu.synchronize.side_effect = lambda: was_mapped.append(lutd._native.is_in_buffer(span))
    del array
    gc.collect()
    assert was_mapped == [True]
    assert not lutd._native.is_in_buffer(span)


def test_neither_grpc_nor_a_child_takes_it_for_host_memory(client, monkeypatch):
    array = client.empty(4, np.int32, device="cuda")
    with client.stream() as stream, pytest.raises(lutd.InvalidArgumentError, match="no stream"):
        stream.send([lutd.Gather("t", array)])
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: 1)
        with pytest.raises(lutd.InvalidArgumentError, match="in that process"):
            client.gather("t", array)
