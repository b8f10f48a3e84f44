"""Reports in a terminal. The answer comes last, where the reader's eye is. The rest is on the page."""

from reports.terminal.runs import print_report
from reports.terminal.scores import print_comparison, print_score

__all__ = ["print_comparison", "print_report", "print_score"]
