"""A 1080p frame of random colours through a 33-point cube, against grid_sample on the CPU."""

from typing import Any

import torch

from . import workloads
from .bench import Bench
from .timing import Work

PIXELS = 1920 * 1080
STRIPS = 64


def measure(bench: Bench) -> None:
    client = bench.daemons.loaded().client
    workloads.put_cube(client)
    work = workloads.interps(client, bench.size(PIXELS))
    bench.send_traffic(work)
    bench.time("cube", "lutd", work)
    bench.time("cube", "grid_sample", in_pytorch(work, strips=1))
    # In three dimensions, grid_sample gives its threads whole items of a batch. So it uses all
    # cores only if the frame is cut into a batch.
    bench.time("cube", "grid_sample, in strips", in_pytorch(work, STRIPS))


def in_pytorch(work: Work, strips: int) -> Work:
    """Putting the frame into grid_sample's form, and its result back, is not timed."""
    cube = torch.from_numpy(workloads.CUBE).permute(3, 2, 1, 0).contiguous()
    cubes = cube.expand(strips, *cube.shape)
    cases = [
        (
            torch.from_numpy(frame * 2 - 1).view(strips, 1, 1, -1, 3),
            colours.reshape(strips, 1, 1, -1, 3).transpose(0, 4, 1, 2, 3).copy(),
        )
        for frame, colours in work.cases
    ]

    def sample(points: Any) -> Any:
        return torch.nn.functional.grid_sample(cubes, points, align_corners=True)

    return Work(sample, cases, lambda result, right: work.is_right(result.numpy(), right))
