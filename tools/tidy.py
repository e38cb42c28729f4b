#!/usr/bin/env python3
"""Runs clang-tidy on source files of a configured checkout: tidy.py BUILD_FOLDER FILE...

Most of clang-tidy's time goes into headers, so the files of each target are checked as one.
The build's unity file would not do for that, because some checks look only at the main file and not
at what it includes. So the files are concatenated.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# libstdc++ 12 uses deprecated names itself, which would count as ours.
WARNINGS = ["-Wthread-safety", "-Wno-deprecated-declarations"]
# A macro makes readability-duplicate-include forget the includes of the file before.
SEPARATOR = ["#define LUTD_NEXT_FILE", "#undef LUTD_NEXT_FILE"]


def unity_files(build: Path) -> dict[tuple[Path, ...], list[str]]:
    """The files that the build compiles as one, with clang-tidy's arguments for their flags."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "/Unity/" in entry["file"]:
            names = re.findall(r'#include "(.*)"', Path(entry["file"]).read_text())
            command = shlex.split(entry["command"])
            files = tuple(Path(name).resolve() for name in names)
            units[files] = ["--", *command[1 : command.index("-o")]]
    return units


def cuda_arguments(build: Path) -> list[str]:
    """Clang's flags for a .cu file, since it does not take nvcc's. Empty without CUDA."""
    cache = (build / "CMakeCache.txt").read_text()
    if not (nvcc := re.search(r"^CMAKE_CUDA_COMPILER:\w+=(/.*)", cache, re.MULTILINE)):
        return []
    toolkit = Path(nvcc[1]).resolve().parents[1]
    return [
        *("--", "-std=c++20", "-I.", "-Iclient/include", "-Ikernels/include", "-Icommon/include"),
        *(f"-isystem{toolkit}/include/cccl", f"--cuda-path={toolkit}", "--cuda-gpu-arch=sm_90"),
        *("--cuda-device-only", "-Wno-unknown-cuda-version", "-include", "tools/tidy_intrinsics.h"),
    ]


def check(files: tuple[Path, ...], arguments: list[str], joined: Path) -> bool:
    """Prints the findings, each with the file and line that it came from."""
    lines: list[str] = []
    origins: list[str] = []
    for file in files:
        for number, line in enumerate([*file.read_text().split("\n"), *SEPARATOR], 1):
            lines.append(line)
            origins.append(f"{file}:{number}")
    joined.write_text("\n".join(lines))
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy"]
    command += [f"--extra-arg={warning}" for warning in WARNINGS]
    command += [str(joined if len(files) > 1 else files[0]), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    place = re.escape(str(joined)) + r":(\d+)"
    output = re.sub(place, lambda match: origins[int(match[1]) - 1], result.stdout)
    print(output + (result.stderr if result.returncode else ""), end="", flush=True)
    return result.returncode == 0


def main(build: Path, wanted: set[Path]) -> bool:
    units = unity_files(build)
    rest = sorted(wanted.difference(*units))
    if cuda := cuda_arguments(build):
        # For a C++ file that this build leaves out, clang-tidy takes the flags of a neighbour.
        units |= {(file,): [f"-p={build}"] for file in rest}
    else:
        print(f"without the CUDA Toolkit, clang-tidy leaves out {len(rest)} files")
    (build / "tidy").mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = []
        for number, (files, arguments) in enumerate(units.items()):
            if wanted.intersection(files):
                joined = build / f"tidy/{number}{files[0].suffix}"
                flags = cuda if joined.suffix == ".cu" else arguments
                runs.append(pool.submit(check, files, flags, joined))
    return all(run.result() for run in runs)


if __name__ == "__main__":
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.exit(not main(build, set(files)))
