"""All that a daemon's store holds, as plain data."""

import hashlib

from google.protobuf.json_format import MessageToDict
from stubs import table


def listing(stub):
    return stub.ListTables(table.ListTablesRequest())


def describe(stub):
    now = listing(stub)
    tables = {each.name: _describe_table(stub, each.name) for each in now.tables}
    return {"catalog_id": now.catalog_id, "generation": now.generation, "tables": tables}


def _describe_table(stub, name):
    pieces = list(stub.ReadTable(table.ReadTableRequest(name=name)))
    versions = stub.GetHistory(table.GetHistoryRequest(name=name)).versions
    return {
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
