import re
import subprocess

import numpy as np
from PIL import Image
from programs import BIN, ROOT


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
