"""lutctl with text files as pandas, NumPy, R and spreadsheets write them."""

import csv
import io
import random
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from programs import BIN, CASES, NO_DAEMON, errors_of
from scipy.interpolate import RegularGridInterpolator

import lutd

TABLE = "10 0.5 / 20 1.5 / 30 4.25"
needs_cases = pytest.mark.skipif(not CASES.exists(), reason=f"{CASES} is absent")


def rows(output):
    return " / ".join(output.splitlines())


@needs_cases
def test_samples_that_load(daemon):
    for command, expected in {
        "pandas_dataframe_default_index.csv": TABLE,
        "pandas_dataframe_from_array_default.csv": TABLE,
        "pandas_dataframe_float_index_false.csv --header yes": TABLE,
        "pandas_text_index.csv": TABLE,
        "r_write_csv_default.csv": TABLE,
        "semicolon_comment_with_number.csv": TABLE,
        "pandas_series_default.csv": "0.5 / 1.5 / 4.25",
        "pandas_all_nan_column.csv": "1 nan 2 / 5 nan 6",
        "title_blank_heading_one_column.csv": "0.5 / 1.25",
        "excel_de_one_column_heading_cp1252.csv": "1.5 / 2.25 / 4.75",
        "excel_de_one_column_leading_zero.csv --decimal ,": "0.05 / 1.5 / -0.5",
        "excel_de_thousands_point.csv --decimal ,": "1 950 / 2 1500 / 3 12000",
        "remarks_column.csv --columns x,y": "10 0.5 / 20 1.5",
        "word_vectors_ending_in_number.txt --columns 2-3": "0.1 0.2 / 0.4 0.5 / 0.7 0.8",
        "pandas_pivot_matrix.csv --axes 2": "1 1.5 / 4 6",
    }.items():
        file, *flags = command.split()
        result = daemon.try_lutctl("put", f"t={CASES / file}", *flags)
        assert result.returncode == 0, result
        assert rows(daemon.lutctl("get", "t")) == expected, command
    assert "10 to 30 in 2 knots, 0 to 5 in 2 knots" in result.stdout

    Path("tens.csv").write_text("0.0\n10\n200\n3000\n")
    daemon.lutctl("put", "tens.csv")
    bags = CASES / "pandas_bags_default_index.csv"
    assert daemon.lutctl("pool", "tens", "-i", bags) == "3200\n210\n"


@needs_cases
@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("pandas_dataframe_float_index_false.csv", "line 1: .*--header yes"),
        ("excel_de_one_column_leading_zero.csv", "line 1: .*--decimal"),
        ("excel_de_thousands_point.csv", "line 3: .*--decimal"),
        ("first_value_en_dash_cp1252.csv", "line 2: "),
        ("first_value_accounting_dash.csv", "line 2: "),
        ("first_row_typo.csv", "line 1: "),
        ("one_column_hash_cell.csv", "line 3: "),
        ("word_vectors_ending_in_number.txt", "column 1 .*labels.*--columns"),
        ("one_column_empty_cell.csv", "line 3: "),
        ("pandas_all_nan_row.csv", "line 3: "),
        ("remarks_column.csv", "^(?!.*--header).*column 3 .'Remarks'.*--columns"),
        ("bags_with_empty_bag.csv", "line 2: "),
    ],
)
def test_samples_that_are_refused(file, message):
    command = ["pool", "t", "-i"] if file.startswith("bags") else ["put"]
    assert re.search(message, errors_of("lutctl", NO_DAEMON, *command, CASES / file))


def test_each_command_takes_the_flags(daemon):
    Path("t.csv").write_text("a:b\n0,0:x\n1,5:y\n4,0:z\n")
    daemon.lutctl("put", "t.csv", "--delimiter", ":", "--decimal", ",", "--columns", "a")
    Path("i.csv").write_text("0\n2\n1\n")
    assert rows(daemon.lutctl("gather", "t", "-i", "i.csv", "--header", "yes")) == "4 / 1.5"
    Path("x.csv").write_text("0,5\n1,5\n")
    assert rows(daemon.lutctl("interp", "t", "-i", "x.csv", "--decimal", ",")) == "0.75 / 2.75"

    Path("w.csv").write_text("note\tw\nfirst\t2\nsecond\t10\n")
    flags = ["--header=i.csv=yes", "--columns=w.csv=w", "--delimiter=tab"]
    assert rows(daemon.lutctl("pool", "t", "-i", "i.csv", "--weights=w.csv", *flags)) == "8 / 15"
    daemon.lutctl("patch", "t", "-i", "i.csv", "--rows=w.csv", *flags)
    assert rows(daemon.lutctl("get", "t")) == "0 / 10 / 2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("put t.csv --header 0", "is not yes, no, or a line's number"),
        ("put t.csv --delimiter ;;", "is not one character"),
        ("put t.csv --decimal ;", "a point or a comma"),
        ("put t.npy --header yes", "are for text files, and none is given"),
        ("put t.csv --columns u.csv=1", "'u.csv' is not one that is read"),
    ],
)
def test_a_bad_flag_is_a_usage_error(arguments, message):
    assert message in errors_of("lutctl", NO_DAEMON, *arguments.split(), status=2)


def random_values(rng):
    shape = rng.choice([1, 2, 3, 8]), rng.choice([1, 2, 3, 5])
    numbers = np.random.default_rng(rng.getrandbits(32))
    if rng.random() < 0.35:
        return numbers.integers(rng.choice([0, -9]), rng.choice([4, 2000, 2**62]), shape)
    values = numbers.normal(size=shape) * rng.choice([1e-7, 1, 1000])
    values = values.round(rng.choice([1, 3, 30]))
    values[numbers.random(shape) < rng.choice([0, 0, 0.3])] = np.nan
    return values


def through_numpy(rng, values):
    """Returns the text, its delimiter, and whether it must load."""
    file, delimiter = io.StringIO(), rng.choice([" ", ",", "\t", ", "])
    header = delimiter.join("abcde"[: values.shape[1]]) if rng.random() < 0.6 else ""
    form = "%d" if values.dtype.kind == "i" else rng.choice(["%.18e", "%s", "%25.17g"])
    np.savetxt(file, values, form, delimiter, header=header, comments=rng.choice(["# ", ""]))
    return file.getvalue(), delimiter, True


def through_pandas(rng, values):
    height, width = values.shape
    names = ["x", "gain [dB]", "a,b", "λ2", "t"][:width]
    columns = rng.choice([None, names, names, range(400, 400 + width)])
    labels = [f"row {i}" for i in range(height)]
    dates = pd.date_range("2024-02-27", periods=height)
    index = rng.choice([None, None, None, rng.sample(range(20), height), labels, dates])
    frame = pd.DataFrame(values, index, columns)
    delimiter, decimal = rng.choice([",.", ",.", ",.", "\t.", "\t,", ";,", ";.", " .", "|."])
    has_index = rng.random() < 0.6
    has_header = has_index or rng.random() < 0.6  # Bare labels would be a plain column.
    missing = rng.choice(["", "", "NaN", "NA"])
    options = {"sep": delimiter, "decimal": decimal, "index": has_index, "header": has_header}
    text = frame.to_csv(**options, na_rep=missing, quoting=rng.choice([0, 0, 0, 1, 2]))
    has_gaps = missing == "" and frame.isna().any(axis=None)
    is_ordinary = has_header and columns is names and delimiter in ",\t|" and decimal == "."
    return text, delimiter, is_ordinary and not has_gaps


def as_plain_table(text, delimiter):
    """What the bytes give if every line is a row of numbers, or None.

    Empty rows at either end, and empty columns, are no part of such a table.
    """
    delimiter = delimiter if delimiter in text else ","
    lines = text.splitlines()
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    try:
        cells = np.array(list(csv.reader(filter(None, lines), delimiter=delimiter[0])))
        if cells.shape[1] > 1:
            filled = np.flatnonzero((cells != "").any(axis=1))
            cells = cells[filled[0] : filled[-1] + 1, (cells != "").any(axis=0)]
        cells = np.where(np.isin(cells, ["", "NA"]), "nan", cells)
        return np.char.replace(cells, ",", ".").astype(float)
    except (ValueError, IndexError):
        return None


def check_random_table(seed, load):
    rng = random.Random(seed)
    values = random_values(rng)
    write = rng.choice([through_numpy, through_pandas, through_pandas, through_pandas])
    text, delimiter, must_load = write(rng, values)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    table = load(text.replace("\n", rng.choice(["\n", "\r\n"])).encode(encoding))
    if isinstance(table, str):
        assert not must_load or np.isnan(values).all(), (seed, text, table)
        assert re.search(r"line \d+: |no numbers", table), (seed, text, table)
        return False
    filled = np.flatnonzero(~np.isnan(values).all(axis=1))
    readings = [values, as_plain_table(text, delimiter)]
    trimmed = [line.strip() for line in text.splitlines()]
    has_empty_column = np.isnan(values).all(axis=0).any()
    if delimiter.isspace() and has_empty_column and delimiter not in "".join(trimmed[1:]):
        # Blanks at the ends of lines are no columns, so what is left is a plain table too.
        readings += [as_plain_table("\n".join(trimmed[start:]), ",") for start in (0, 1)]
    if re.search(r'^[,;|\t "]*$', text[:-1], re.MULTILINE) and filled.size:
        # An empty row before or after the others is left out.
        readings.append(values[filled[0] : filled[-1] + 1])
    table = table.reshape(len(table), -1)
    matches = (np.array_equal(table, each, True) for each in readings if each is not None)
    assert any(matches), (seed, text, table)
    return True


def test_a_random_table_loads_exactly_or_is_refused(daemon):
    with lutd.Client(daemon.address) as client:

        def load(data):
            Path("t.csv").write_bytes(data)
            result = daemon.try_lutctl("put", "t.csv")
            assert result.returncode in (0, 1), result
            return result.stderr if result.returncode else client.get("t").array

        loaded = sum(check_random_table(seed, load) for seed in range(120))
    assert loaded > 100


@pytest.mark.parametrize("layout", ["long", "matrix", "named matrix"])
@pytest.mark.parametrize("falling", [(0,), (1,), (0, 1)])
def test_falling_knots_match_scipy(daemon, layout, falling):
    rng = np.random.default_rng(len(falling))
    knots = [np.sort(rng.normal(size=size)) for size in (5, 4)]
    knots = [each[::-1] if axis in falling else each for axis, each in enumerate(knots)]
    frame = pd.DataFrame(rng.normal(size=(5, 4)), *knots)
    if layout == "long":
        frame.stack().rename_axis(["x", "y"]).rename("v").to_csv("t.csv")
    else:
        frame.to_csv("t.csv", index_label="x" if layout == "named matrix" else None)
    points = np.column_stack([rng.uniform(each.min(), each.max(), 50) for each in knots])
    np.save("points.npy", points)
    daemon.lutctl("put", "t.csv", "--axes=2")
    daemon.lutctl("interp", "t", "-i", "points.npy", "-o", "out.npy")
    assert_allclose(np.load("out.npy"), RegularGridInterpolator(knots, frame.to_numpy())(points))
    assert_array_equal(
        np.loadtxt(io.StringIO(daemon.lutctl("get", "t"))), np.flip(frame.to_numpy(), falling)
    )


def peak_bytes_to_read(text):
    """lutctl has read its file by the time that it connects."""
    Path("t.csv").write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"--server=127.0.0.1:{server.getsockname()[1]}"
        with subprocess.Popen([BIN / "lutctl", address, "put", "t.csv", "--dtype=uint8"]) as lutctl:
            server.settimeout(100)
            with server.accept()[0]:
                status = Path(f"/proc/{lutctl.pid}/status").read_text()
                lutctl.kill()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest.mark.parametrize("end", ["\n", ","], ids=["one column", "one line"])
def test_reading_takes_three_times_the_file_at_most(end):
    cells = 1_000_000
    extra = peak_bytes_to_read(("7" + end) * cells) - peak_bytes_to_read("7")
    assert extra < 3 * (2 * cells) + cells
