"""The client's side of device buffers, without a GPU: a host buffer stands in for its memory."""

import collections
import functools
import os
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from fake_driver import DEFAULT_STREAM, UUID, FakeDriver

import lutd

TABLE = np.arange(3000, dtype=np.float32).reshape(1000, 3)
STREAM, OTHER_STREAM = 1 << 40, 2 << 40


@pytest.fixture
def gpu(monkeypatch):
    gpu, process = FakeDriver(), os.getpid()
    open_session, allocate = lutd._native.open_session, lutd._native.allocate
    monkeypatch.setattr(lutd._native, "open_session", lambda *a: (*open_session(*a)[:2], UUID))
    monkeypatch.setattr(lutd._native, "allocate", lambda s, n, _, end: allocate(s, n, False, end))
    monkeypatch.setattr(lutd._cuda, "_driver", lambda: (gpu, process))
    monkeypatch.setattr(
        lutd._sessions, "find_gpu", functools.cache(lutd._cuda.find_gpu.__wrapped__)
    )
    for queue in ("_UNMARKED", "_MARKED"):  # No other test's driver may meet these buffers.
        monkeypatch.setattr(lutd._retired, queue, collections.deque())
    for framework in ("torch.cuda", "cupy.cuda"):
        monkeypatch.delitem(sys.modules, framework, raising=False)
    return gpu


def make_current(monkeypatch, stream):
    """As CuPy would, for this thread alone."""
    current = threading.local()
    current.ptr = stream
    cuda = SimpleNamespace(
        get_current_stream=lambda _: SimpleNamespace(**{"ptr": 0} | vars(current))
    )
    monkeypatch.setitem(sys.modules, "cupy.cuda", cuda)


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
    gpu.launch(DEFAULT_STREAM, functools.partial(memory_of(indices).fill, 7))
    assert client.gather("t", indices, out=out) is out
    assert (memory_of(out) == TABLE[7]).all()

    split = client.lookup([lutd.Gather("t", range(64), out=out), lutd.Gather("t", indices)])
    assert np.array_equal(memory_of(out), TABLE[:64])
    assert (split.arrays[1] == TABLE[7]).all()


def test_so_do_finds(client, gpu):
    client.put("keyed", keys=[9, 7])
    keys = client.empty(64, np.int64, device="cuda")
    gpu.launch(DEFAULT_STREAM, functools.partial(memory_of(keys).fill, 7))
    for find, dtype in (client.find, np.int32), (client.isin, bool):
        out = client.empty(64, dtype, device="cuda")
        assert find("keyed", keys, out=out) is out
        assert (memory_of(out) == 1).all()


def test_so_does_a_pipeline(client, gpu, monkeypatch):
    indices = client.empty(300_000, np.int32, device="cuda")
    gpu.launch(DEFAULT_STREAM, functools.partial(memory_of(indices).fill, 7))
    monkeypatch.setattr(lutd._lanes.Lanes, "prepare", None)
    monkeypatch.setattr(lutd._requests, "_is_small", lambda batches: False)
    assert (client.gather("t", indices) == TABLE[7]).all()


@pytest.mark.parametrize("has_out", [False, True])
def test_a_lookup_waits_for_the_current_stream_and_no_other(client, gpu, monkeypatch, has_out):
    indices = client.empty(4, np.int32, device="cuda")
    out = np.empty((4, 3), np.float32) if has_out else None
    make_current(monkeypatch, STREAM)
    gpu.launch(STREAM, functools.partial(memory_of(indices).fill, 7))
    gpu.launch(OTHER_STREAM)
    assert (client.gather("t", indices, out=out) == TABLE[7]).all()
    assert gpu.kernels[OTHER_STREAM]
    assert not gpu.events


def test_it_waits_for_the_stream_that_an_array_names(client, gpu):
    indices, out = filled(client, [0] * 4, "i4"), filled(client, np.zeros((4, 3)), "f4")
    views = as_cupy(indices), as_cupy(out)
    for view, stream in zip(views, (STREAM, OTHER_STREAM), strict=True):
        view.__cuda_array_interface__["stream"] = stream
    gpu.launch(STREAM, functools.partial(memory_of(indices).fill, 7))
    gpu.launch(OTHER_STREAM)
    client.gather("t", views[0], out=views[1])
    assert (memory_of(out) == TABLE[7]).all()
    assert not gpu.kernels[OTHER_STREAM]


def test_current_streams_are_those_of_the_frameworks_in_use(gpu, monkeypatch):
    current_streams = functools.partial(lutd._cuda.current_streams, 1)
    cuda = SimpleNamespace(is_initialized=lambda: False)
    core = SimpleNamespace(_cuda_getCurrentRawStream={1: OTHER_STREAM}.get)
    assert current_streams() == []
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(_C=core))
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    assert current_streams() == []
    make_current(monkeypatch, STREAM)
    assert current_streams() == [STREAM]
    cuda.is_initialized = lambda: True
    assert current_streams() == [OTHER_STREAM, STREAM]
    make_current(monkeypatch, OTHER_STREAM)
    assert current_streams() == [OTHER_STREAM]


def dropped(client):
    """Makes a buffer and drops it. Returns a function that says whether it is still mapped."""
    span = client.empty(4, np.int32, device="cuda").__cuda_array_interface__["data"][0], 16
    return functools.partial(lutd._native.is_in_buffer, span)


@pytest.mark.parametrize("is_blocking", [False, True])
def test_a_capture_refuses_lookups_and_outlives_every_call(client, gpu, monkeypatch, is_blocking):
    indices, out = filled(client, [0] * 4, "i4"), np.empty((4, 3), np.float32)
    is_mapped = dropped(client)
    if not is_blocking:  # The capture of a blocking stream shows in the default one.
        make_current(monkeypatch, STREAM)
    gpu.begin_capture(STREAM, is_blocking=is_blocking)
    for options in ({}, {"out": out}):
        with pytest.raises(lutd.FailedPreconditionError, match="being captured"):
            client.gather("t", indices, **options)
    client.empty(4, device="cuda")
    client.close()
    assert gpu.end_capture()
    assert is_mapped()
    client.close()
    assert not is_mapped()


def test_a_lookup_spares_the_capture_of_another_thread(client, gpu):
    indices = filled(client, [7], "i4")
    gpu.launch(DEFAULT_STREAM)
    gpu.begin_capture(OTHER_STREAM, is_blocking=False)
    assert (client.gather("t", indices) == TABLE[7]).all()
    assert gpu.end_capture()


def test_a_finalizer_calls_no_driver(client, gpu):
    array = client.empty(4, np.int32, device="cuda")
    gpu.calls.clear()
    del array
    assert lutd._retired._UNMARKED
    assert not gpu.calls


@pytest.mark.parametrize("call", ["lookup", "empty", "close"])
def test_a_later_call_releases_a_buffer_after_its_kernels(client, gpu, call):
    indices = filled(client, [0], "i4")
    later = {
        "lookup": lambda: client.gather("t", indices, out=np.empty((1, 3), np.float32)),
        "empty": lambda: client.empty(1 << 20, device="cuda"),  # Too large to take its addresses.
        "close": client.close,
    }[call]
    gpu.launch(OTHER_STREAM)
    is_mapped = dropped(client)
    kept = [later()]
    assert is_mapped()
    gpu.finish(OTHER_STREAM)
    gpu.launch(OTHER_STREAM)  # This one cannot have the buffer.
    kept.append(later())
    assert not is_mapped()
    assert not gpu.events


def test_a_buffer_stays_while_the_driver_cannot_mark_its_kernels(client, gpu, monkeypatch):
    is_mapped = dropped(client)
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "cuCtxRecordEvent", lambda *_: 2)
        client.close()
    assert is_mapped()
    assert not gpu.events
    client.close()
    assert not is_mapped()


def test_a_child_leaves_dropped_buffers_alone(client, gpu, monkeypatch):
    is_mapped = dropped(client)
    gpu.calls.clear()
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: 1)
        client.close()
    assert is_mapped()
    assert not gpu.calls


def test_empty_waits_for_the_room_of_dropped_buffers(gpu, connect, start):
    with connect(start("--in-memory", "--max-shared-bytes=3MiB").address) as client:
        empty = functools.partial(client.empty, 2 << 20, np.uint8, device="cuda")
        array = empty()
        with pytest.raises(lutd.ResourceExhaustedError):
            empty()
        gpu.launch(OTHER_STREAM)
        del array
        with pytest.raises(lutd.DeadlineExceededError, match="no room"):
            empty(timeout=0.3)
        gpu.queries_to_finish = 3
        for _ in range(5):
            empty()
            gpu.launch(OTHER_STREAM)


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
    gpu.calls.clear()
    gpu.launch(DEFAULT_STREAM, functools.partial(memory_of(indices).fill, 7))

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
    assert gpu.calls.count("cuStreamQuery") == 5
    assert gpu.calls.count("cuEventRecord") == 1  # An idle stream needs no event.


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
