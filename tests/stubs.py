"""The stubs that gRPC's own generator makes from the protos, and messages made with them."""

import importlib
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from programs import ROOT

# The generator runs in another process, as its Protobuf and PyTorch's crash when loaded together.
with tempfile.TemporaryDirectory() as _folder:
    _flags = [f"-I{ROOT}/proto", f"--python_out={_folder}", f"--grpc_python_out={_folder}"]
    _protos = ROOT.glob("proto/lutd/v1/*.proto")
    subprocess.check_call([sys.executable, "-m", "grpc_tools.protoc", *_flags, *_protos])
    sys.path.append(_folder)
    importlib.reload(importlib.import_module("lutd"))  # It looks for lutd.v1 when it is imported.
    from lutd.v1 import lookup_pb2 as lookup
    from lutd.v1 import service_pb2 as service  # noqa: F401
    from lutd.v1 import service_pb2_grpc as service_grpc  # noqa: F401
    from lutd.v1 import table_pb2 as table
    from lutd.v1 import tensor_pb2 as tensor

COMMIT = table.UpdateRequest(commit={})


def to_tensor(values):
    array = np.asarray(values)
    dtype = f"DATA_TYPE_{array.dtype.name.upper()}"
    return tensor.Tensor(dtype=dtype, shape=array.shape, data=array.tobytes())


def to_array(message):
    dtype = tensor.DataType.Name(message.dtype).removeprefix("DATA_TYPE_").lower()
    return np.frombuffer(message.data, dtype).reshape(message.shape)


def put(name, values, **fields):
    return table.UpdateRequest(put_table={"name": name, "table": to_tensor(values), **fields})


def put_keyed(name, values, keys, default=None):
    """The steps of a put whose rows are followed by a default row, if there is one, and keys."""
    schema = {"key_dtype": to_tensor(keys).dtype, "has_default": default is not None}
    parts = [keys] if default is None else [np.asarray(default, values.dtype), keys]
    return put(name, values, schema=schema), *(table.UpdateRequest(data=p.tobytes()) for p in parts)


def patch(name, indices, rows, **fields):
    change = {"name": name, "indices": to_tensor(indices), "rows": to_tensor(rows)}
    return table.UpdateRequest(patch_table=change | fields)


def roll_back(name, generation=0, **fields):
    return table.UpdateRequest(roll_back_table={"name": name, "generation": generation, **fields})


def delete(name, **fields):
    return table.UpdateRequest(delete_table={"name": name, **fields})


def gather(name, indices, **fields):
    return lookup.Lookup(table=name, gather={"indices": to_tensor(indices), **fields})


def request(*lookups, **fields):
    return lookup.LookupRequest(lookups=lookups, **fields)


def commit(stub, *steps, **options):
    return stub.Update(iter([*steps, COMMIT]), **options).generation


def watch_health(channel):
    """A watch of a daemon that has just said that it is serving."""
    watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
    return watch


def rows_of(stub, name, indices, **options):
    return to_array(stub.Lookup(request(gather(name, indices)), **options).results[0])


def read_table(stub, name):
    pieces = list(stub.ReadTable(table.ReadTableRequest(name=name)))
    message = pieces[0].info.table
    message.data = b"".join(piece.data for piece in pieces)
    return to_array(message)


@contextmanager
def fails(code, text=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code().name == code, caught.value.details()
    assert text in caught.value.details()


def failure(call, *arguments, **options):
    """The name of the code with which the call fails, and the message."""
    with pytest.raises(grpc.RpcError) as error:
        call(*arguments, **options)
    return error.value.code().name, error.value.details()
