"""The package, built from a copy of the sources and used far from them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import ROOT

PROGRAM = """
import sys, lutd
with lutd.Client() as client:
    client.put("t", [5, 6])
    print(lutd.__file__, client["t"][1], bool({"pandas", "pyarrow", "torch"} & set(sys.modules)))
"""


def pip(*arguments):
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *offline], check=True)


def from_wheel(checkout):
    pip("wheel", checkout / "client/python")
    return next(Path().glob("lutd-*-py3-none-any.whl"))


def from_sdist(checkout):
    build = [sys.executable, "-m", "hatchling", "build", "--target=sdist", f"-d{Path.cwd()}"]
    subprocess.run(build, cwd=checkout / "client/python", check=True)
    return next(Path().glob("lutd-*.tar.gz"))


def from_git(checkout):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Sources"]):
        subprocess.run(git + command, cwd=checkout, check=True)
    return f"git+{checkout.as_uri()}#subdirectory=client/python"


@pytest.mark.parametrize("package", [from_wheel, from_sdist, from_git])
def test_it_installs(package, module_daemon, tmp_path):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    built = shutil.ignore_patterns("*.binpb", "__pycache__", "dist")
    for folder in ("client/python", "proto"):
        shutil.copytree(ROOT / folder, checkout / folder, ignore=built)
    shutil.copy(ROOT / ".gitignore", checkout)
    pip("install", "--target", site, package(checkout))
    shutil.rmtree(checkout)

    env = os.environ | {"PYTHONPATH": str(site), "LUTD_SERVER": module_daemon.address}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=env, text=True)
    assert output == f"{site}/lutd/__init__.py 6 False\n"
    assert (site / "lutd/py.typed").exists()
