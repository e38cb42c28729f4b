import json
import re
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image
from programs import BIN, ROOT, run


def test_the_demo_colours_one_picture_two_ways_on_chip():
    output = subprocess.check_output([ROOT / "tools/demo.sh", BIN, "out"], text=True)
    on_chip = int(re.search(r"lookups from one SM +(\d+)", output)[1])

    levels, before, after = (
        np.asarray(Image.open(f"out/{name}.png")) for name in ("input", "before", "after")
    )
    assert on_chip >= 2 * levels.size
    assert (before != after).any(axis=2).mean() > 0.5
    for picture in (before, after):
        palette = np.zeros((2**16, 3), np.uint8)
        palette[levels] = picture
        assert np.array_equal(palette[levels], picture)
        assert len(np.unique(palette, axis=0)) > 100


def test_the_demo_leaves_a_daemon_as_it_found_it(daemon):
    Path("palette.csv").write_text("7\n")
    daemon.lutctl("put", "palette.csv")
    before = daemon.report("list")["tables"]
    assert "placement is per-sm" in run("lutd-demo", daemon.address, "out", check=True).stdout
    assert daemon.report("list")["tables"] == before
    assert json.loads(daemon.lutctl("list", "--deleted", "--json"))["tables"] == []
