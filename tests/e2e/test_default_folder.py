"""Where a daemon keeps its tables when no flag says, and who can read them."""

import gzip
import stat
from pathlib import Path

import pytest
from describe import listing
from programs import ANY_PORT, ROOT, errors_of, free_port
from stubs import commit, put, rows_of, service

SOCKET = "unix:a.sock"
NO_FOLDER = {"STATE_DIRECTORY": "", "XDG_STATE_HOME": "", "HOME": ""}


def store_of(daemon):
    return daemon.stub.GetStatus(service.GetStatusRequest()).store


def names_both_flags(errors):
    return "--data-dir" in errors and "--in-memory" in errors


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"STATE_DIRECTORY": "{0}/a:{0}/b", "XDG_STATE_HOME": "{0}/x", "HOME": "{0}"}, "a"),
        ({"XDG_STATE_HOME": "{0}/x", "HOME": "{0}"}, "x/lutd"),
        ({"XDG_STATE_HOME": "relative", "HOME": "{0}"}, ".local/state/lutd"),
    ],
)
def test_a_restart_keeps_the_tables(start, variables, folder):
    env = NO_FOLDER | {name: value.format(Path.cwd()) for name, value in variables.items()}
    daemon = start(listen=[SOCKET, ANY_PORT], env=env)
    commit(daemon.stub, put("t", [7]))
    assert store_of(daemon) == str(Path.cwd() / folder)
    assert f"kept in '{Path.cwd() / folder}'" in daemon.log
    daemon.kill()
    assert rows_of(start(listen=[f"127.0.0.1:{free_port()}"], env=env).stub, "t", 0) == 7


@pytest.mark.parametrize(
    ("flags", "listen"), [(["--in-memory"], [SOCKET]), ([], [ANY_PORT, SOCKET])]
)
def test_a_throwaway_daemon_touches_no_folder(start, flags, listen):
    daemon = start(*flags, listen=listen, env={"STATE_DIRECTORY": str(Path.cwd() / "state")})
    commit(daemon.stub, put("t", [7]))
    assert store_of(daemon) == "memory"
    assert "kept in memory only" in daemon.log
    assert not Path("state").exists()


def test_a_folder_that_cannot_be_had_names_both_flags(start):
    Path("file").write_text("")
    held = {"STATE_DIRECTORY": str(Path.cwd() / "held")}
    start(listen=[SOCKET], env=held)
    for env in (NO_FOLDER, {"XDG_STATE_HOME": str(Path.cwd() / "file")}, held):
        assert names_both_flags(errors_of("lutd", "--listen=unix:b.sock", env=env))


@pytest.mark.parametrize(
    "flags",
    [
        ["--in-memory", "--data-dir=data"],
        ["--in-memory", "--recover"],
        ["--recover"],
        ["--keep-deleted=soon"],
        ["--keep-deleted=-1d"],
        ["--keep-deleted=nand"],
    ],
)
def test_flags_that_make_no_sense(flags):
    errors = errors_of("lutd", f"--listen={ANY_PORT}", *flags, status=2)
    assert flags[0].partition("=")[0] in errors


@pytest.mark.parametrize("fixture", [None, "format1", "format2"])
def test_only_the_owner_can_read_the_files(start, fixture):
    folder = Path("data")
    folder.mkdir()
    folder.chmod(0o777)
    if fixture:
        packed = ROOT / "tests/fixtures" / fixture / "lutd.db.gz"
        (folder / "lutd.db").write_bytes(gzip.decompress(packed.read_bytes()))
        for name in ("lock", "lutd.db-journal"):
            (folder / name).touch()
        for file in folder.iterdir():
            file.chmod(0o666)
    daemon = start("--data-dir=data", under=("sh", "-c", 'umask 0 && exec "$@"', "-"))
    commit(daemon.stub, put("new", [1]))
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}
    assert modes == {"lock": 0o600, "lutd.db": 0o600, "lutd.db-journal": 0o600}


@pytest.mark.parametrize(
    "name", ["backup.db", "monday", "lutd.db.gz", "monday.gz", "lutd.tar.gz", "copy/lutd.db"]
)
def test_a_misnamed_backup_does_not_start_empty(start, name):
    start("--data-dir=old").stop()
    backup = Path("data", name)
    backup.parent.mkdir(parents=True)
    database = Path("old/lutd.db").read_bytes()
    backup.write_bytes(gzip.compress(database) if name.endswith(".gz") else database)
    top = name.partition("/")[0]
    for flags in ([], ["--recover"]):
        errors = errors_of("lutd", f"--listen={ANY_PORT}", "--data-dir=data", *flags)
        assert f"it holds '{top}' but no lutd.db" in errors
    assert [entry.name for entry in Path("data").iterdir()] == [top]


def test_an_export_is_a_backup_too(daemon):
    Path("data").mkdir()
    daemon.lutctl("export", "data/tables.lutd")
    errors = errors_of("lutd", f"--listen={ANY_PORT}", "--data-dir=data")
    assert "it holds 'tables.lutd' but no lutd.db" in errors


def test_other_files_are_no_backup(start):
    Path("data/lost+found").mkdir(parents=True)
    Path("data/notes.txt").write_text("for the tables")
    assert listing(start("--data-dir=data").stub).generation == 0


def test_recover_refuses_a_folder_with_no_database():
    Path("empty").mkdir()
    for folder in ("empty", "absent"):
        errors = errors_of("lutd", f"--listen={ANY_PORT}", f"--data-dir={folder}", "--recover")
        assert "it holds no lutd.db" in errors
    assert not Path("absent").exists()
    assert not any(Path("empty").iterdir())
