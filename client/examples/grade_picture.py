"""Grades a picture through .cube files, and changes the look while frames keep coming.

    python grade_picture.py [--picture FILE] [LOOK.cube ...]

It writes graded-0.png, graded-1.png and so on: one for each look. With no arguments it makes up a
picture and two looks. It needs Pillow, a running daemon, and lutctl on the PATH.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import lutd


def make_picture() -> NDArray[np.uint8]:
    down, across = np.mgrid[0:1:240j, 0:1:320j]
    return np.array(255 * np.dstack([across, down, 1 - across * down]), np.uint8)


def make_looks() -> list[Path]:
    blue, green, red = np.mgrid[0:1:33j, 0:1:33j, 0:1:33j].reshape(3, -1)  # Red runs fastest.
    grey = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    looks = {
        Path("warm.cube"): [red**0.8, green, blue**1.3],
        Path("sepia.cube"): [grey, 0.85 * grey, 0.6 * grey],
    }
    for path, channels in looks.items():
        np.savetxt(path, np.transpose(channels), "%.6f", header="LUT_3D_SIZE 33", comments="")
    return list(looks)


def grade(client: lutd.Client, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    # A .cube of 0 to 1 scales pixels unasked. Saying so also suits one with another domain.
    return client.interp("look", picture, method="tetrahedral", dtype=np.uint8, scale_points=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Grade a picture, and change the look live.")
    parser.add_argument("--picture", type=Path)
    parser.add_argument("looks", nargs="*", type=Path)
    options = parser.parse_args()
    if options.picture:
        picture = np.asarray(Image.open(options.picture).convert("RGB"))
    else:
        picture = make_picture()

    with lutd.Client() as client:
        for number, look in enumerate(options.looks or make_looks()):
            frames = 0
            with subprocess.Popen(["lutctl", "put", f"look={look}"]) as swap:
                # Each frame has the old look or the new one, and never some of both.
                while number > 0 and swap.poll() is None:
                    grade(client, picture)
                    frames += 1
            if swap.returncode:
                raise SystemExit(swap.returncode)
            Image.fromarray(grade(client, picture)).save(f"graded-{number}.png")
            print(f"graded-{number}.png has {look.name}; frames graded while it loaded: {frames}")


if __name__ == "__main__":
    main()
