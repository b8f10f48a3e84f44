import random
from datetime import UTC, datetime

import pytest

from reports.score_wording import to_fill_in
from tests.scoring.reading import score_results


def leads_of(tmp_path, rows):
    lines = [
        f"{task},{int(passed)},{worker},{datetime.fromtimestamp(60 * number, UTC).isoformat()}\n"
        for number, (task, passed, worker) in enumerate(rows)
    ]
    (tmp_path / "r.csv").write_text("task,pass,worker,started_at\n" + "".join(lines))
    return score_results(tmp_path / "r.csv").leads


def test_failures_in_a_row(tmp_path):
    (lead,) = leads_of(tmp_path, [(f"t{n}", not 20 <= n < 28, "") for n in range(60)])
    assert (lead.kind, lead.tasks[:3]) == ("time", ["t18", "t19", "t20"])
    assert lead.command.startswith("audit order SUITE --task=t18 ")
    assert "in place of SUITE" in to_fill_in(lead)
    assert to_fill_in(lead.model_copy(update={"command": "audit order tasks --task=SUITE"})) == ""


def test_failures_on_one_worker(tmp_path):
    (lead,) = leads_of(tmp_path, [(f"t{n}", n % 4 != 1, f"w{n % 4}") for n in range(40)])
    assert (lead.kind, "w1" in lead.summary) == ("worker", True)


def test_failures_after_one_task(tmp_path):
    chance, rows = random.Random(1), []
    for _ in range(10):
        for task in chance.sample("abcdefgh", 8):
            rows.append((task, not (rows and rows[-1][0] == "c"), ""))
    (lead,) = leads_of(tmp_path, rows)
    assert (lead.kind, lead.tasks[0]) == ("predecessor", "c")


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_failures_with_nothing_in_common_seldom_give_a_lead(tmp_path, rate):
    chance = random.Random(0)
    runs = ([(f"t{n % 20}", chance.random() < rate, f"w{n % 3}") for n in range(60)] for _ in range(60))
    assert sum(bool(leads_of(tmp_path, it)) for it in runs) <= 3
