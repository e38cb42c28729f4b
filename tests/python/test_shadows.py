"""The client's side of device buffers, without a GPU: a host buffer stands in for its memory."""

import functools
import gc
import os
from types import SimpleNamespace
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
    monkeypatch.setattr(lutd._sessions, "find_gpu", lambda uuid: gpu)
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
        for out in (None, np.empty((4, 3), np.float32)):
            with pytest.raises(lutd.InvalidArgumentError, match="in that process"):
                client.gather("t", array, out=out)


@pytest.fixture
def local(gpu, module_daemon):
    with lutd.Client(module_daemon.address) as client:
        client.put("t", TABLE)
        yield client


def filled(client, values, dtype):
    array = client.empty(np.shape(values), dtype, device="cuda")
    memory_of(array)[...] = values
    return array


def as_cupy(array, part=...):
    memory = memory_of(array)[part]
    known = {name: getattr(memory, name) for name in ("base", "dtype", "shape", "nbytes")}
    return SimpleNamespace(__cuda_array_interface__=memory.__array_interface__, **known)


def as_torch(array):
    torch = pytest.importorskip("torch")
    on_gpu = type("OnGpu", (torch.Tensor,), {"is_cuda": True, "is_cpu": False})
    return torch.from_numpy(memory_of(array)).as_subclass(on_gpu)


@pytest.mark.parametrize("view", [lambda array: array, as_cupy, as_torch])
def test_a_call_with_out_needs_no_steps(local, gpu, monkeypatch, view):
    indices, floats = filled(local, [0] * 4, "i8"), filled(local, [1, 2, 3, 4], "f4")
    rows, sums = filled(local, np.zeros((4, 3)), "f4"), filled(local, np.zeros((1, 3)), "f4")
    monkeypatch.setattr(local._connection, "run_until", None)
    gpu.synchronize.reset_mock()
    gpu.synchronize.side_effect = functools.partial(memory_of(indices).fill, 7)

    out = view(rows)
    assert local.gather("t", view(indices), out=out) is out
    assert (memory_of(rows) == TABLE[7]).all()
    local.interp("t", view(floats), out=out)
    assert np.array_equal(memory_of(rows), TABLE[1:5])
    local.pool("t", view(indices), offsets=np.array([0]), weights=view(floats), out=view(sums))
    assert (memory_of(sums) == 10 * TABLE[7]).all()
    local.gather("t", np.arange(4), out=out)
    assert np.array_equal(memory_of(rows), TABLE[:4])
    assert (local.gather("t", view(indices), out=np.empty((4, 3), "f4")) == TABLE[7]).all()
    local.gather("t", np.arange(4))
    assert gpu.synchronize.call_count == 5


def test_such_a_call_fails_as_the_steps_do(local, monkeypatch):
    indices, floats = filled(local, [0, 1, 2, 3], "i4"), filled(local, np.zeros((4, 3)), "f4")
    integers, nine_rows = filled(local, np.zeros((4, 3)), "i4"), filled(local, [[0] * 3] * 9, "f4")
    calls = [
        lambda: local.gather("absent", indices, out=floats),
        lambda: local.gather("t", filled(local, [0, 0, 1000, 0], "i4"), out=floats),
        lambda: local.gather("t", floats, out=nine_rows),
        lambda: local.gather("t", indices, out=integers),
        lambda: local.gather("t", indices, out=nine_rows),
        lambda: local.gather("t", integers, out=floats),
        lambda: local.gather("t", indices, out=indices),
        lambda: local.gather("t", indices, out=as_cupy(nine_rows, np.s_[1:5])),
        lambda: local.gather("t", indices, out=as_cupy(nine_rows, np.s_[:8:2])),
        lambda: local.pool("t", np.arange(4), offsets=indices, out=floats),
        lambda: local.pool("t", integers, weights=integers, out=floats),
        lambda: local.pool("t", integers, weights=filled(local, [1], "f4"), out=floats),
    ]

    def error_of(call):
        with pytest.raises((lutd.Error, TypeError)) as raised:
            call()
        return raised.type, str(raised.value)

    errors = list(map(error_of, calls))
    monkeypatch.setattr(local._connection, "call_plainly", lambda *arguments: None)
    assert errors == list(map(error_of, calls))
