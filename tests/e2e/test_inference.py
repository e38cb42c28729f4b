"""The Open Inference Protocol, through Triton's own client and load generator, against NumPy."""

import asyncio
import csv
import queue
import re
import shutil
import subprocess
from pathlib import Path

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio
from documents import code_blocks
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from numpy.testing import assert_array_equal
from programs import ANY_METRICS_PORT, CHANNEL_OPTIONS, run
from stubs import commit, failure, put, put_keyed, table
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

SERVICE = "inference.GRPCInferenceService"
METHODS = ["ServerLive", "ServerReady", "ServerMetadata", "ModelReady", "ModelMetadata"]
METHODS += ["ModelConfig", "ModelInfer", "ModelStreamInfer"]
TABLE = np.arange(30, dtype=np.float32).reshape(10, 3)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
MIB = 1 << 20

# Not for every test, since such a daemon takes two seconds to stop.
with_metrics = pytest.mark.parametrize(
    "daemon", [[ANY_METRICS_PORT]], ids=["metrics"], indirect=True
)


def connect(daemon, client=triton.InferenceServerClient, **options):
    return client(daemon.address, channel_args=CHANNEL_OPTIONS, **options)


def inputs(values):
    array = np.asarray(values)
    tensor = triton.InferInput("indices", array.shape, np_to_triton_dtype(array.dtype))
    return [tensor.set_data_from_numpy(array)]


def rows_of(client, name, indices, **options):
    return client.infer(name, inputs(indices), **options).as_numpy("rows")


def refusal(call, *arguments, **options):
    """The name of the code with which Triton's client fails, and the message."""
    with pytest.raises(InferenceServerException) as error:
        call(*arguments, **options)
    return error.value.status().removeprefix("StatusCode."), error.value.message()


def tensor(**fields):
    return {"name": "indices", "datatype": "INT8", "shape": [1]} | fields


def message(**fields):
    """Asks for row 0 of 't', unless the fields say otherwise."""
    usual = {"model_name": "t", "inputs": [tensor()], "raw_input_contents": [b"\0"]}
    return service_pb2.ModelInferRequest(**(usual | fields))


def typed(**fields):
    return message(inputs=[tensor(**fields)], raw_input_contents=[])


@pytest.fixture
def daemon(start, request):
    """At generation 1, with TABLE as 't'."""
    daemon = start("--backend=host", *getattr(request, "param", []))
    commit(daemon.stub, put("t", TABLE))
    return daemon


@pytest.fixture
def client(daemon):
    with connect(daemon) as client:
        yield client


@pytest.fixture
def stub(daemon):
    return service_pb2_grpc.GRPCInferenceServiceStub(daemon.channel)


def test_a_table_with_keys_takes_them_for_indices(daemon, client):
    keys = np.arange(10, dtype=np.uint64) + np.uint64(2**64 - 10)
    commit(daemon.stub, *put_keyed("t", TABLE, keys))
    assert client.get_model_metadata("t").inputs[0].datatype == "UINT64"
    assert_array_equal(rows_of(client, "t", keys[[9, 2]]), TABLE[[9, 2]])
    assert_array_equal(rows_of(client, "t", [-1], parameters={"mode": "fill"}), [[0, 0, 0]])
    code, text = refusal(rows_of, client, "t", [-1])
    assert code == "OUT_OF_RANGE"
    assert "key -1 at position 0" in text


def test_a_quantised_table_gives_floats(daemon, client):
    packed = np.concatenate([np.uint8([0, 1, 255]), np.float32([0.5, -1]).view(np.uint8)])
    commit(daemon.stub, put("t", [packed], schema={"quantization": "QUANTIZATION_INT8"}))
    output = client.get_model_metadata("t").outputs[0]
    assert (output.datatype, list(output.shape)) == ("FP32", [-1, 3])
    assert_array_equal(rows_of(client, "t", [0]), np.float32([[-1, -0.5, 126.5]]), strict=True)


def test_the_server_and_its_models_describe_themselves(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    server = client.get_server_metadata()
    assert f"{server.name} {server.version}\n" == run("lutd", "--version").stdout
    assert client.get_model_metadata("t", as_json=True) == {
        "name": "t",
        "versions": ["1"],
        "platform": "lutd",
        "inputs": [{"name": "indices", "datatype": "INT64", "shape": ["-1"]}],
        "outputs": [{"name": "rows", "datatype": "FP32", "shape": ["-1", "3"]}],
    }
    assert client.get_model_config("t", "1", as_json=True)["config"] == {
        "name": "t",
        "platform": "lutd",
        "input": [{"name": "indices", "data_type": "TYPE_INT64", "dims": ["-1"]}],
        "output": [{"name": "rows", "data_type": "TYPE_FP32", "dims": ["-1", "3"]}],
    }
    assert client.is_model_ready("t")
    for absent in (["u"], ["t", "2"]):
        assert not client.is_model_ready(*absent)
        assert refusal(client.get_model_metadata, *absent)[0] == "NOT_FOUND"
        assert refusal(client.get_model_config, *absent)[0] == "NOT_FOUND"


def test_gathers_as_numpy_takes(client):
    random = np.random.default_rng(1)
    for dtype in INTEGERS:
        for shape in ([], [0], [2, 0, 3], [5], [2] * 8, [300_000]):
            indices = random.integers(0, 10, shape, dtype)
            assert_array_equal(rows_of(client, "t", indices), TABLE[indices], strict=True)
    far = np.arange(-25, 25)
    for mode, indices in (("raise", [-10, -1, 9]), ("wrap", far), ("clip", far)):
        rows = rows_of(client, "t", indices, parameters={"mode": mode})
        assert_array_equal(rows, TABLE.take(indices, 0, mode=mode))
    rows = rows_of(client, "t", [-1, 1, 10], parameters={"mode": "fill"})
    assert rows.tolist() == [[0, 0, 0], [3, 4, 5], [0, 0, 0]]


def test_every_dtype_of_table_comes_back_bit_for_bit(daemon, client):
    plain = [*INTEGERS, "bool", "float16", ml_dtypes.bfloat16, "float32", "float64"]
    cases = [({"dtype": f"DATA_TYPE_{np.dtype(t).name.upper()}"}, t, []) for t in plain] + [
        ({"dtype": "DATA_TYPE_FLOAT8_E4M3"}, "uint8", []),
        ({"dtype": "DATA_TYPE_FLOAT8_E5M2"}, "uint8", []),
        ({"dtype": "DATA_TYPE_COMPLEX64"}, "float32", [2]),
        ({"dtype": "DATA_TYPE_COMPLEX128"}, "float64", [2]),
        ({"dtype": "DATA_TYPE_RECORD", "record": {"size_bytes": 1}}, "uint8", [1]),
        ({"dtype": "DATA_TYPE_RECORD", "record": {"size_bytes": 7}}, "uint8", [7]),
    ]
    for fields, dtype, last_axis in cases:
        values = np.random.default_rng(1).integers(0, 100, [4, 3, *last_axis]).astype(dtype)
        stored = {"shape": [4, 3], "data": values.tobytes(), **fields}
        commit(daemon.stub, table.UpdateRequest(put_table={"name": "u", "table": stored}))
        assert_array_equal(rows_of(client, "u", [3, 0]), values[[3, 0]], strict=True)
        datatype, shape = np_to_triton_dtype(values.dtype), [-1, 3, *last_axis]
        (output,) = client.get_model_metadata("u").outputs
        assert (output.datatype, output.shape) == (datatype, shape)
        (output,) = client.get_model_config("u", as_json=True)["config"]["output"]
        assert output["data_type"] == f"TYPE_{datatype}"


def test_indices_may_come_in_typed_contents(stub):
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        indices = [limits.min, 1, 2, limits.max]
        field = f"{dtype if '64' in dtype else dtype.rstrip('0123456789')}_contents"
        request = typed(datatype=dtype.upper(), shape=[2, 2], contents={field: indices})
        request.parameters["mode"].string_param = "wrap"
        rows = triton.InferResult(stub.ModelInfer(request)).as_numpy("rows")
        assert_array_equal(rows, TABLE[[i % 10 for i in indices]].reshape(2, 2, 3), strict=True)
    assert stub.ModelInfer(typed(shape=[0])).raw_output_contents == [b""]


def test_a_reply_names_its_generation_and_a_request_may_ask_for_one(daemon, client, stub):
    commit(daemon.stub, put("t", [7]))
    wanted = [triton.InferRequestedOutput("rows")]
    result = client.infer("t", inputs([0]), "1", wanted, request_id="é", priority=1, timeout=10**6)
    reply = result.get_response()
    assert (reply.model_name, reply.model_version, reply.id) == ("t", "1", "é")
    assert reply.parameters["generation"].int64_param == 2
    assert reply.parameters["catalog_id"].string_param == daemon.report("status")["catalog_id"]
    assert result.as_numpy("rows") == [7]
    assert rows_of(client, "t", 0, parameters={"min_generation": 2}) == 7
    assert refusal(rows_of, client, "t", 0, parameters={"min_generation": 3})[0] == "UNAVAILABLE"
    earlier = stub.ModelInfer(message(parameters={"at_generation": {"uint64_param": 1}}))
    assert earlier.parameters["generation"].int64_param == 1
    assert earlier.raw_output_contents == [TABLE[0].tobytes()]


@with_metrics
def test_a_bad_request_fails_alone_on_a_call_and_on_a_stream(daemon, stub):
    shared = {"shared_memory_region": {"string_param": "region"}}
    classes = {"classification": {"int64_param": 2}}
    invalid = {
        r"'t\n' is not a table name": message(model_name="t\n"),
        "lacks the input 'indices'": message(inputs=[]),
        "the request has 2": message(inputs=[tensor(), tensor()]),
        r"'indices', not '\x1b'": message(inputs=[tensor(name="\x1b")]),
        "'rows', not 'OUTPUT0'": message(outputs=[{"name": "OUTPUT0"}]),
        "'shared_memory_region' of 'indices'": typed(parameters=shared),
        "'shared_memory_region' of 'rows'": message(
            outputs=[{"name": "rows", "parameters": shared}]
        ),
        "'classification' of 'rows'": message(outputs=[{"name": "rows", "parameters": classes}]),
        "these are 'FP32'": typed(datatype="FP32", contents={"fp32_contents": [0]}),
        "these are 'BYTES'": typed(datatype="BYTES", contents={"bytes_contents": [b"0"]}),
        "an axis has length -1": typed(shape=[-1]),
        "but 2 were given": message(raw_input_contents=[b"\0\0"]),
        "but 0 were given": message(raw_input_contents=[b""]),
        "one entry of raw_input_contents": message(raw_input_contents=[b"\0", b"\0"]),
        "or else in contents": message(inputs=[tensor(contents={"int_contents": [0]})]),
        "but int_contents has 0": typed(contents={"int64_contents": [0]}),
        "cannot hold 128": typed(contents={"int_contents": [128]}),
        "cannot hold -129": typed(contents={"int_contents": [-129]}),
        "cannot hold 65536": typed(datatype="UINT16", contents={"uint_contents": [65536]}),
        "this is 'warp'": message(parameters={"mode": {"string_param": "warp"}}),
        "this is not a string": message(parameters={"mode": {"bool_param": True}}),
        "'min_generation' must be": message(parameters={"min_generation": {"int64_param": -1}}),
        "'at_generation' must be": message(parameters={"at_generation": {"string_param": "1"}}),
    }
    cases = [("INVALID_ARGUMENT", *case) for case in invalid.items()] + [
        ("NOT_FOUND", "no table named 'u'", message(model_name="u")),
        ("NOT_FOUND", "no version '2'", message(model_version="2")),
        ("OUT_OF_RANGE", "index 10 at position 0", message(raw_input_contents=[b"\x0a"])),
        ("RESOURCE_EXHAUSTED", "the rank is 9", typed(shape=[1] * 9)),
    ]
    for code, text, request in cases:
        request.id = text
        actual_code, actual_text = failure(stub.ModelInfer, request)
        assert (actual_code, text in actual_text) == (code, True), actual_text
        bad, good = stub.ModelStreamInfer(iter([request, message()]))
        assert (bad.error_message, bad.infer_response.id) == (f"{code}: {actual_text}", text)
        assert good.infer_response.raw_output_contents == [TABLE[0].tobytes()]
    metrics = daemon.metrics()
    for method, requests in (("ModelInfer", len(cases)), ("ModelStreamInfer", 2 * len(cases))):
        assert metrics[f'lutd_requests_total{{method="{method}"}}'] == requests
        assert metrics[f'lutd_errors_total{{code="NOT_FOUND",method="{method}"}}'] == 2


def test_the_limits_on_replies_and_on_fields_hold(daemon, stub):
    commit(daemon.stub, put("wide", np.ones((1, MIB), np.uint8)))
    wide = {"model_name": "wide", "inputs": [tensor(shape=[63])], "raw_input_contents": [bytes(63)]}
    too_large, large = stub.ModelStreamInfer(iter([message(**wide, id="x" * MIB), message(**wide)]))
    assert re.match("RESOURCE_EXHAUSTED.*the size of the reply", too_large.error_message)
    assert len(large.infer_response.raw_output_contents[0]) == 63 * MIB

    long_id, good = stub.ModelStreamInfer(iter([message(id="x" * (MIB + 1)), message()]))
    assert re.match("RESOURCE_EXHAUSTED.*the length of the id", long_id.error_message)
    assert (long_id.infer_response.id, good.error_message) == ("", "")

    many = typed(shape=[3 * MIB], contents={"int_contents": [0] * (3 * MIB)}).SerializeToString()
    for swelling in (many, b"\x2a\x00" * MIB, b"\x3a\x00" * MIB):
        code, text = failure(daemon.channel.unary_unary(f"/{SERVICE}/ModelInfer"), swelling)
        assert (code, "fields" in text) == ("RESOURCE_EXHAUSTED", True)


def test_callbacks_and_streams(client):
    outcomes = queue.Queue()

    def note(result, error):
        outcomes.put(error.message() if error else result.as_numpy("rows").tolist())

    client.async_infer("t", inputs(1), note)
    assert outcomes.get() == [3, 4, 5]
    client.start_stream(note)
    for index in (0, 10, -1):
        client.async_stream_infer("t", inputs(index))
    assert outcomes.get() == [0, 1, 2]
    assert outcomes.get().startswith("OUT_OF_RANGE")
    assert outcomes.get() == [27, 28, 29]


def test_asyncio(daemon):
    async def requests():
        for index in range(10):
            yield {"model_name": "t", "inputs": inputs(index)}

    async def main():
        async with connect(daemon, tritonclient.grpc.aio.InferenceServerClient) as client:
            unary = await asyncio.gather(*[client.infer(**one) async for one in requests()])
            return unary, [result async for result, _ in client.stream_infer(requests())]

    for results in asyncio.run(main()):
        assert_array_equal([result.as_numpy("rows") for result in results], TABLE)


def test_a_drain_ends_a_stream_at_its_next_request(start):
    daemon = start("--backend=host", "--drain-timeout=1h")
    stub = service_pb2_grpc.GRPCInferenceServiceStub(daemon.channel)
    # An idle stream keeps the connection open, or a write could fail before the status is read.
    requests = queue.SimpleQueue()
    requests.put(message())
    idle = stub.ModelStreamInfer(iter(requests.get, None))
    busy = stub.ModelStreamInfer(iter(message, None))
    assert next(idle) == next(busy)
    daemon.process.terminate()
    assert failure(list, busy) == ("UNAVAILABLE", "the daemon is shutting down")
    requests.put(None)
    assert daemon.process.wait() == 0


def test_every_call_needs_a_token_and_tls_works(start, tls, ours):
    Path("tokens").write_text("lookup the-token-of-a-reader\nupdate the-token-of-a-writer\n")
    daemon = start("--backend=host", *tls, "--tokens=tokens")
    credentials = grpc.ssl_channel_credentials(ours.ca.read_bytes())
    with grpc.secure_channel(daemon.address, credentials, CHANNEL_OPTIONS) as channel:
        for method in METHODS:
            replies = channel.stream_stream(f"/{SERVICE}/{method}")(iter([b""]))
            assert failure(next, replies)[0] == "UNAUTHENTICATED"
    Path("t.csv").write_text("7\n")
    Path("mine").write_text("the-token-of-a-writer")
    daemon.lutctl("put", "t.csv", "--token-file=mine", f"--tls-ca={ours.ca}")

    reader = {"headers": {"authorization": "Bearer the-token-of-a-reader"}}
    with connect(daemon, ssl=True, root_certificates=ours.ca) as client:
        assert client.is_server_live(**reader)
        assert client.is_server_ready(**reader)
        assert client.is_model_ready("t", **reader)
        assert client.get_server_metadata(**reader).name == "lutd"
        assert client.get_model_metadata("t", **reader).name == "t"
        assert client.get_model_config("t", **reader).config.name == "t"
        assert rows_of(client, "t", 0, **reader) == 7
        results = queue.Queue()
        client.start_stream(lambda result, error: results.put(result), **reader)
        client.async_stream_infer("t", inputs(0))
        assert results.get().as_numpy("rows") == 7


def test_the_proto_that_reflection_gives_is_a_part_of_tritons(daemon):
    def check(ours, theirs):
        for field in ours.fields:
            twin = theirs.fields_by_name[field.name]
            for fact in ("number", "type", "is_repeated"):
                assert getattr(field, fact) == getattr(twin, fact), field.full_name
            if field.message_type:
                check(field.message_type, twin.message_type)
            for value in field.enum_type.values if field.enum_type else []:
                assert value.number == twin.enum_type.values_by_name[value.name].number

    ours = DescriptorPool(ProtoReflectionDescriptorDatabase(daemon.channel))
    theirs = service_pb2.DESCRIPTOR.pool.FindServiceByName(SERVICE).methods_by_name
    methods = ours.FindServiceByName(SERVICE).methods
    assert [method.name for method in methods] == METHODS
    for method in methods:
        check(method.input_type, theirs[method.name].input_type)
        check(method.output_type, theirs[method.name].output_type)


def test_the_guides_example(daemon, capsys):
    commit(daemon.stub, put("squares", np.arange(10) ** 2))
    example = code_blocks("inference.md", "python")[0]
    address = '"127.0.0.1:7470"'
    assert address in example
    exec(example.replace(address, f"{daemon.address!r}, channel_args={CHANNEL_OPTIONS}"), {})
    assert capsys.readouterr().out == "[ 4 81  9] 2\n"


@pytest.mark.skipif(not shutil.which("perf_analyzer"), reason="no perf_analyzer")
@pytest.mark.parametrize("flag", ["--sync", "--async", "--streaming"])
def test_perf_analyzer(daemon, flag):
    command = ["perf_analyzer", "-i", "grpc", "-u", daemon.address, "-m", "t", flag]
    command += ["--shape", "indices:64", "--request-parameter", "mode:wrap:string"]
    command += ["--concurrency-range", "2", "--request-count", "100", "-f", "report.csv"]
    subprocess.run(command, check=True, timeout=60)
    (report,) = csv.DictReader(Path("report.csv").read_text().splitlines())
    assert float(report["Inferences/Second"]) > 0
    assert daemon.report("status")["counters"]["lookups_per_sm"] == 100 * 64
