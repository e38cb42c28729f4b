"""Hot rows, and the reports of split tables, through lutctl and stock stubs."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from programs import ANY_PORT, NO_DAEMON, errors_of, run
from stubs import commit, fails, put, service, service_grpc, table

ROWS = np.arange(10, dtype=np.int32)


@pytest.fixture(autouse=True)
def _table_file(_in_scratch_folder):
    np.save("t.npy", ROWS)


def hot_rows(daemon):
    tables = daemon.report("list")["tables"]
    return {entry["name"]: (entry["hot"]["first"], entry["hot"]["end"]) for entry in tables}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("t.npy --hot 2:10", {"t": (2, 10)}),
        ("--hot 2:5 t.npy", {"t": (2, 5)}),
        ("t.npy --hot=t=2:5", {"t": (2, 5)}),
        ("t.npy --hot 10:10", {"t": (0, 0)}),
        ("a=t.npy b=t.npy --hot 2:5", {"a": (2, 5), "b": (2, 5)}),
        ("a=t.npy b=t.npy --hot b=2:5", {"a": (0, 0), "b": (2, 5)}),
        ("a=t.npy b=t.npy --hot a=0:0 --hot 2:5", {"a": (0, 0), "b": (2, 5)}),
    ],
)
def test_put_gives_each_table_its_range(daemon, arguments, expected):
    daemon.lutctl("put", *arguments.split())
    assert hot_rows(daemon) == expected


def test_a_range_may_name_a_tensor_of_a_file(daemon):
    daemon.lutctl("put", "t.npy")
    daemon.lutctl("get", "t", "-o", "model.safetensors")
    errors = daemon.lutctl_errors("put", "model.safetensors", "--hot", "model=1:2")
    assert "--hot: this command does not change 'model'" in errors
    daemon.lutctl("put", "model.safetensors", "--hot", "t=1:2")
    assert hot_rows(daemon) == {"t": (1, 2)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(
            (f"--hot={word}", f"'{word}' is not [NAME=]FIRST:END")
            for word in ["5", ":5", "5:", "-1:5", "0:5:1", "0:1e3", "t=", f"0:{2**64}"]
        ),
        ("--hot 5:2", "'5:2' ends before it starts"),
        ("--hot 0:1 --hot 0:2", "only one range"),
        ("--hot t=0:1 --hot t=0:2", "'t' is given twice"),
        ("--hot u=0:1", "does not change 'u'"),
    ],
)
def test_wrong_usage_is_explained(arguments, message):
    assert message in errors_of("lutctl", NO_DAEMON, "put", "t.npy", *arguments.split(), status=2)


def test_a_range_past_the_end_fails_the_whole_put(daemon):
    errors = daemon.lutctl_errors("put", "a=t.npy", "t.npy", "--hot", "t=2:11")
    assert "table 't': the hot rows 2:11 are not a range of its 10 rows" in errors
    assert hot_rows(daemon) == {}


@pytest.mark.parametrize("hot", [{"first": 5, "end": 2}, {"first": 1}, {"end": 2**64 - 1}])
def test_the_daemon_refuses_what_is_no_range_of_the_table(daemon, hot):
    with fails("INVALID_ARGUMENT", "hot rows"):
        commit(daemon.stub, put("t", ROWS, hot=hot))


def test_the_range_is_swapped_with_the_data(daemon):
    ranges = [table.RowRange(first=2, end=5), table.RowRange(end=10), None]
    for hot in ranges:
        commit(daemon.stub, put("t", ROWS, hot=hot))
    for generation, hot in enumerate(ranges, 1):
        (piece,) = daemon.stub.ReadTable(table.ReadTableRequest(name="t", at_generation=generation))
        assert (piece.info.hot if piece.info.HasField("hot") else None) == hot


class SplitDaemon(service_grpc.LutServiceServicer):
    """Reports the same figures on any device."""

    def ListTables(self, request, context):
        info = table.TableInfo(
            name="t",
            table={"dtype": "DATA_TYPE_UINT8", "shape": [2**24]},
            placement="PLACEMENT_SPLIT",
            copies=8,
            sms_per_copy=2,
            hot={"first": 100, "end": 900_000},
            rows_on_chip={"first": 100, "end": 400_000},
        )
        return table.ListTablesResponse(tables=[info])

    def GetStatus(self, request, context):
        return service.GetStatusResponse(counters={"lookups_split": 77})


@pytest.fixture
def report():
    server = grpc.server(ThreadPoolExecutor(1))
    service_grpc.add_LutServiceServicer_to_server(SplitDaemon(), server)
    address = f"127.0.0.1:{server.add_insecure_port(ANY_PORT)}"
    server.start()
    yield lambda *arguments: run("lutctl", "--server", address, *arguments, check=True).stdout
    server.stop(None).wait()


def test_list_shows_a_split_table(report):
    names, cells = (re.split("  +", line) for line in report("list").splitlines())
    text = dict(zip(names, cells, strict=True))
    assert text["PLACEMENT"] == "split"
    assert (text["HOT ROWS"], text["ROWS ON CHIP"]) == ("100:900000", "100:400000")

    (entry,) = json.loads(report("list", "--json"))["tables"]
    assert entry["placement"] == "split"
    assert entry["hot"] == {"first": 100, "end": 900_000}
    assert entry["rows_on_chip"] == {"first": 100, "end": 400_000}


def test_status_counts_split_lookups(report):
    assert re.search(r"^split lookups +77$", report("status"), re.MULTILINE)
    assert json.loads(report("status", "--json"))["counters"]["lookups_split"] == 77
