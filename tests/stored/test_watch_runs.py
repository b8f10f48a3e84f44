"""A watch that was stored with the journal's format 1 opens whole, and can be judged again."""

import json
import shutil
from pathlib import Path


def test_it_is_rendered_unchanged_and_its_journal_gives_the_same_judgement(audit, tmp_path):
    shutil.copytree(Path(__file__).with_name("watch-1"), tmp_path / "run", copy_function=shutil.copy)
    stored = json.loads((tmp_path / "run/report.json").read_text())
    for options in ([], ["--results=run/results.csv"]):
        assert audit("report", "run", *options).status == 0
        now = json.loads((tmp_path / "run/report.json").read_text())
        assert (now["verdict"], now["watch"]["exposed"]) == ("inconclusive", [1, 3])
        for name in ("attempts", "contacts", "scores"):
            assert len(now[name]) == len(stored[name]) > 0
        assert now["watch"]["containers"] == stored["watch"]["containers"]
