"""Who is exposed, against a slow reading of the rule, and the cases that a real engine seldom gives."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.presenting.watched import build_watch_report
from auditor.scoring.results import ReportedTrial, Selection
from auditor.watch.journal import (
    Began,
    Container,
    ContainerMount,
    ContainerSettings,
    FileContact,
    Gap,
    Joined,
    Seen,
)
from auditor.watch.judging import judge
from auditor.watch.sharing import shared_by
from auditor.watch.trials import WatchedTrial
from reports import watching
from reports.document import Usage
from reports.html import render_html
from reports.watch_card import render_watch_card, watch_card_of


def container(name, start, end, mounts=(), network="none", kills=0, labels=None):
    mounts = [ContainerMount(source=source, target="/m", is_writable=writes) for source, writes in mounts]
    namespaces = {"network": network, "ipc": "private", "pid": ""}
    return Container(
        id=name,
        name=name,
        labels=labels or {"audit.task": name[0]},
        first_seen=start,
        started=start,
        ended=end,
        settings=ContainerSettings(
            image="i", digest="sha256:0", limits={}, mounts=mounts, namespaces=namespaces
        ),
        usage=Usage(oom_kills=kills),
    )


def seen_of(containers, joined=()):
    began = Began(format=1, run="r", at=0, folder="/", command=["harness"])
    networks = [Joined(container=own, network=f"id-{name}", name=name) for own, name in joined]
    return Seen(began, containers={own.id: own for own in containers}, joined=networks, stopped=99, status=0)


def report_of(folder, rows, seen):
    (folder / "results.csv").write_text("\n".join(["task,trial,pass", *rows.split()]))
    return build_watch_report(judge(seen, folder / "results.csv", Selection(), None), None, Path("run"))


MOUNTS = st.lists(
    st.tuples(st.sampled_from(["/", "/a", "/a/b", "/a/c", "/ab", "/d"]), st.booleans()), max_size=2
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 9), st.integers(0, 4), MOUNTS), max_size=6))
def test_a_trial_is_exposed_exactly_if_another_could_write_to_its_mounts_before_it_ended(lives):
    trials = [WatchedTrial(str(number), ReportedTrial(str(number), reward=1)) for number in range(4)]
    for number, (owner, start, length, mounts) in enumerate(lives):
        trials[owner].containers.append(container(f"c{number}", start, start + length, mounts))
    expected = {
        str(reader)
        for reader, start, length, own in lives
        for writer, since, _, theirs in lives
        for path, _ in own
        for other, writes in theirs
        if writer != reader and writes and since <= start + length
        if Path(path).is_relative_to(other) or Path(other).is_relative_to(path)
    }
    assert {trial.task for shared in shared_by(trials, seen_of([])) for trial in shared.exposed} == expected


@pytest.mark.parametrize(
    ("mode", "joined", "second_starts", "exposed"),
    [
        ("default", [("a", "bridge"), ("b", "bridge"), ("stranger", "bridge")], 2, []),
        ("host", [("a", "host"), ("b", "host")], 2, [0, 1]),
        ("host", [("a", "host"), ("b", "host")], 4, []),
        ("net", [("a", "net"), ("b", "net")], 2, [0, 1]),
        ("net", [("a", "net"), ("b", "net")], 4, []),
        ("net", [("a", "net"), ("b", "net"), ("database", "net")], 4, [1]),
        ("own", [("a", "one"), ("b", "two"), ("database", "one"), ("database", "two")], 4, [1]),
    ],
)
def test_a_shared_network_is_recorded_and_stands_on_the_verdicts_line(
    tmp_path, mode, joined, second_starts, exposed
):
    seen = seen_of(
        [container("a", 1, 3, network=mode), container("b", second_starts, 5, network=mode)], joined
    )
    report = report_of(tmp_path, "a,0,1 b,0,1", seen)
    assert [(row.kind, row.attempts, row.exposed) for row in report.watch.shared] == [
        ("network", [0, 1], exposed)
    ]
    assert report.verdict == ("inconclusive" if exposed else "clean")
    assert exposed or "2 trials had a network; they shared" in watching.claim(report)
    assert not {"stranger", "database"} & set(report.model_dump_json().split('"'))


@pytest.mark.parametrize(
    ("rows", "are_trials_labelled", "causes"),
    [
        ("a,x,0 a,y,1", False, [None, None]),
        ("a,x,0 a,y,0", False, ["oom", None]),
        ("a,y,1 a,x,0", True, [None, "oom"]),
    ],
)
def test_a_kill_is_blamed_only_if_no_trial_that_may_have_had_it_scored(
    tmp_path, rows, are_trials_labelled, causes
):
    def labels(trial):
        return {"audit.task": "a"} | ({"audit.trial": trial} if are_trials_labelled else {})

    seen = seen_of(
        [container("1", 1, 2, kills=1, labels=labels("x")), container("2", 3, 4, labels=labels("y"))]
    )
    report = report_of(tmp_path, rows, seen)
    assert (report.verdict, [attempt.cause for attempt in report.attempts]) == ("clean", causes)


def test_what_was_missed_is_never_clean_and_leaves_the_whole_score_open(tmp_path):
    missed, broken_off = (seen_of([container("a", 1, 2), container("b", 3, 4)]) for _ in range(2))
    missed.containers["a"].settings = None
    broken_off.gaps.append(Gap(of="events", at=2))
    for seen, code in ((missed, "missed"), (broken_off, "missed_events")):
        report = report_of(tmp_path, "a,0,1 b,0,1", seen)
        assert (report.verdict, report.reason_codes, report.watch.honest_range) == (
            "inconclusive",
            [code],
            (0, 1),
        )


def test_what_a_task_or_a_container_is_called_stays_text(tmp_path):
    hostile = "<img/src=x>[a](b)"
    containers = [
        container(name, 1, 2, [(f"/{hostile}", True)], labels={"audit.task": name}) for name in (hostile, "b")
    ]
    seen = seen_of(containers)
    seen.contacts.append(FileContact(writer=hostile, reader="b", path=hostile, how="read"))
    report = report_of(tmp_path, f"{hostile},0,1 b,0,1", seen)
    page, card = render_html(report), render_watch_card(watch_card_of(report))
    assert "&lt;img/src=x&gt;" in page and "<img" not in page
    assert "img/src" in card and hostile not in card
