"""What has been measured so far."""

import statistics
from collections import defaultdict

# By cell, contender and measure. The measure "us" is the median time of a call, in microseconds.
Medians = dict[str, dict[str, dict[str, float]]]


class Figures:
    def __init__(self) -> None:
        self._samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)

    def note(self, cell: str, contender: str, **measures: float) -> None:
        """Keeps a sample of each measure, and prints it at once."""
        for measure, value in measures.items():
            self._samples[cell, contender, measure].append(value)
        values = (f"{measure} {round(value, 2):,}" for measure, value in measures.items())
        print(f"{cell:18} {contender:24}", "  ".join(values), flush=True)

    def medians(self) -> Medians:
        cells: Medians = {}
        for (cell, contender, measure), samples in self._samples.items():
            measures = cells.setdefault(cell, {}).setdefault(contender, {})
            measures[measure] = round(statistics.median(samples), 3)
        return cells
