"""All that a daemon's store holds, as plain data."""

import hashlib
import json
import re

from google.protobuf.json_format import MessageToDict
from stubs import table


def listing(stub):
    return stub.ListTables(table.ListTablesRequest())


def deleted(stub):
    """The generation of each deletion that can be undone."""
    tables = stub.ListTables(table.ListTablesRequest(deleted=True)).tables
    return {each.name: each.generation for each in tables}


def generations(stub, name):
    return [
        each.generation for each in stub.GetHistory(table.GetHistoryRequest(name=name)).versions
    ]


def describe(stub):
    now = listing(stub)
    return {
        "catalog_id": now.catalog_id,
        "generation": now.generation,
        "tables": {each.name: _describe_table(stub, each.name) for each in now.tables},
        "deleted": deleted(stub),
    }


def expected_of(fixture):
    """What `describe` must give for a folder of tests/fixtures."""
    expected = json.loads((fixture / "expected.json").read_text())
    if fixture.name == "format1":  # It kept no deleted tables, and every interp clamped.
        expected["deleted"] = {}
        for each in expected["tables"].values():
            if re.fullmatch(r"DATA_TYPE_(U?INT\d+|B?FLOAT\d\d)", each["table"]["dtype"]):
                each["grid"]["outside"] = "OUTSIDE_CLAMP"
    return expected


def _describe_table(stub, name):
    pieces = list(stub.ReadTable(table.ReadTableRequest(name=name)))
    versions = stub.GetHistory(table.GetHistoryRequest(name=name)).versions
    schema = MessageToDict(pieces[0].info.schema)
    return ({"schema": schema} if schema else {}) | {
        "table": MessageToDict(pieces[0].info.table),
        "generation": pieces[0].info.generation,
        "hot": MessageToDict(pieces[0].info.hot),
        "grid": MessageToDict(pieces[0].grid),
        "sha256": hashlib.sha256(b"".join(piece.data for piece in pieces)).hexdigest(),
        "history": [
            [each.generation, each.origin, each.commit_time_unix_ms, each.crc32]
            for each in versions
        ],
    }
