"""The README's first commands, as a user would paste them."""

import os
import re
import subprocess
from pathlib import Path

from documents import code_blocks
from programs import BIN

# A daemon that is slow to start, as on a GPU, and listens on a socket of the test's own.
PROLOGUE = """
lutd() { sleep 1; exec lutd --listen "$LUTD_SERVER" "$@"; }
trap 'kill $!; wait' EXIT
"""


def test_the_commands_work_when_pasted_at_once():
    build, _, commands = code_blocks("../README.md", "sh")[1].partition("\n")
    assert build.startswith("./run build && ")
    Path("build").mkdir()
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "LUTD_SERVER": "unix:lutd.sock"}
    script = ["timeout", "30", "bash", "-ec", PROLOGUE + commands]
    output = subprocess.check_output(script, env=env, text=True)
    assert "\n9\n16\n" in output
    assert re.search(r"^squares .* per-sm ", output, re.M)
