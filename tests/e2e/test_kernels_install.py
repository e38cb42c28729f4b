"""lutd::kernels, installed and used as docs/kernels.md says."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from documents import code_blocks
from programs import ROOT

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")

needs_nvcc = pytest.mark.skipif(NVCC is None, reason="no CUDA Toolkit")


def cmake(*arguments):
    subprocess.run(["cmake", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed with no package in sight, and then moved."""
    folder = tmp_path_factory.mktemp("kernels")
    no_packages = [
        f"-DCMAKE_FIND_ROOT_PATH={folder}",
        *(f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("PACKAGE", "LIBRARY", "INCLUDE")),
    ]
    cmake("-GNinja", "-S", ROOT, "-B", folder / "build", "-DLUTD_KERNELS_ONLY=ON", *no_packages)
    cmake("--install", folder / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def configure(prefix, source, architectures="75"):
    cmake(
        *("-GNinja", "-S", source, "-B", "build", "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"),
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DCMAKE_CUDA_COMPILER={NVCC}",
        f"-DCMAKE_CUDA_ARCHITECTURES={architectures}",
    )


def test_the_headers_include_only_each_other(prefix):
    headers = [path for path in (prefix / "include").rglob("*") if path.is_file()]
    included = {
        name for path in headers for name in re.findall('#include "(.*)"', path.read_text())
    }
    assert "lutd/detail/table/table_ref.h" in included
    assert [name for name in included if not (prefix / "include" / name).exists()] == []


@needs_nvcc
def test_the_first_program_builds_for_old_and_new_gpus(prefix):
    Path("CMakeLists.txt").write_text(code_blocks("kernels.md", "cmake")[0])
    Path("first.cu").write_text(code_blocks("kernels.md", "cpp")[0])
    configure(prefix, ".", "75;120")
    cmake("--build", "build")

    result = subprocess.run(["build/first"], capture_output=True, text=True)
    assert result.stdout == "9\n" or re.search("lutd: .*(driver|device)", result.stderr)


@needs_nvcc
def test_a_host_compiler_can_include_the_table(prefix):
    Path("owner.cc").write_text(
        "#include <lutd/device_table.h>\nint main() { return lutd::DeviceTable<int>().size(); }\n"
    )
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\n"
        "project(owner LANGUAGES CXX CUDA)\n"
        "find_package(lutd REQUIRED)\n"
        "find_package(CUDAToolkit REQUIRED)\n"
        "add_executable(owner owner.cc)\n"
        "target_link_libraries(owner PRIVATE lutd::kernels CUDA::cudart_static)\n"
    )
    configure(prefix, ".")
    cmake("--build", "build")
    assert subprocess.run(["build/owner"]).returncode == 0


@needs_nvcc
def test_the_examples_build_on_their_own(prefix):
    configure(prefix, shutil.copytree(ROOT / "kernels/examples", "examples"))
    cmake("--build", "build", "--target", "lutd-example-wheel")
    assert Path("build/lutd-example-wheel").exists()
