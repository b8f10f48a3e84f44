"""Score or compare result files in this process, as the commands do."""

from pathlib import Path

from auditor.scoring.comparison import compare
from auditor.scoring.readers import read_results
from auditor.scoring.results import Selection
from auditor.scoring.summary import summarise


def score_results(*paths, trials=None, **selection):
    return summarise(read_results(list(map(Path, paths)), Selection(**selection), trials))


def compare_results(a, b, *, arm_a=None, arm_b=None, names=("A", "B"), trials=None, **selection):
    return compare(
        read_results(Path(a), Selection(arm_a, **selection), trials),
        read_results(Path(b), Selection(arm_b, **selection), trials),
        names,
    )
