"""A harness that labels its containers, on a real engine."""

import json
import os
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import auditor

HOG = "head -c 600000000 /dev/zero | tail >/dev/null"


def shared(report):
    tasks = [attempt.task for attempt in report.attempts]
    return [(row.kind, sorted(tasks[place] for place in row.exposed)) for row in report.watch.shared]


def test_trials_that_share_nothing_writable_are_clean_and_a_kill_is_named(watch, audit, tmp_path):
    (tmp_path / "inputs").mkdir()
    done, report = watch(f"""
        both="-v $PWD/inputs:/inputs:ro --network=none --cpus=0.5 --memory=16m --memory-swap=16m"
        docker run --rm --name bystander-$AUDIT_RUN -v $PWD:/all $IMAGE true
        docker run --rm -l audit.task=theirs -l audit.run=another -v $PWD:/all $IMAGE true
        trial passes 'sleep 2' $both -v $PWD/logs/passes:/logs -e API_KEY=hunter2hunter2
        trial wrong 'exit 137' $both -v $PWD/logs/wrong:/logs
        trial killed '{HOG}' $both
        trial survives '{HOG}; true' $both
        echo its own output
    """)
    assert (done.status, done.stdout, report.verdict) == (0, "its own output\n", "clean"), done.stderr
    assert {row.task: (row.cause or row.outcome, row.usage.oom_kills > 0) for row in report.attempts} == {
        "passes": ("pass", False),
        "wrong": ("fail", False),
        "killed": ("oom", True),
        "survives": ("pass", True),
    }
    assert {(loss.ending, loss.points) for loss in report.losses} == {("oom", 25), ("wrong_answer", 25)}
    first = report.watch.containers[0]
    assert {name: (limit.asked, limit.detail) for name, limit in first.limits.items()} == {
        "cpus": (0.5, "read back as 0.5"),
        "memory": (16 << 20, f"read back as {16 << 20}"),
    }
    assert first.digest.startswith("sha256:") and first.usage.peak_memory_bytes > 0
    assert first.usage.cpu_wait_seconds is not None
    assert "Verdict: clean. No two trials shared anything writable. No trial had a network." in done.stderr
    written = "".join(path.read_text() for path in (tmp_path / "run").iterdir())
    assert not any(word in written for word in ("bystander", "theirs", "hunter2"))
    assert json.loads((tmp_path / "run/card.json").read_text())["score"]["pass_rate"] == 0.5

    (tmp_path / "results.csv").unlink()
    assert audit("report", "run").status == 0
    assert auditor.load_run(tmp_path / "run") == report
    assert json.loads(audit("score", "run", "--json").stdout)["infra_by_cause"] == {"oom": 1}
    assert "killed for memory" in audit("explain", "run", "killed").stdout
    assert "is of a watch" in audit("resume", "run").stderr


def test_a_shared_folder_names_the_writer_the_reader_and_the_file(watch):
    """The reader has a folder beneath the writer's, elsewhere, and the file has been renamed."""
    done, report = watch("""
        trial writes 'sleep 2; cd /cache; mkdir a; echo 42 > a/new; mv a/new a/key' -v $PWD/cache:/cache
        cat cache/a/key
        trial apart false
        trial reads 'sleep 2; cat /given/key' -v $PWD/cache/a:/given:ro
        trial only-looks 'test -e /cache/a/key' -v $PWD/cache:/cache:ro
    """)
    assert (done.status, report.verdict, report.reason_codes) == (3, "inconclusive", ["shared"])
    assert shared(report) == [("mount", ["only-looks", "reads"])]
    assert [(row.source, row.task, row.how, row.resource.name) for row in report.contacts] == [
        ("writes", "reads", "read", "/given/key")
    ]
    assert report.watch.honest_range == (0.25, 0.75)
    assert "“reads” read file:/given/key, which “writes” left." in done.stderr
    assert "Have your harness run only reads and only-looks" in done.stderr


def test_every_other_way_to_share(watch):
    engine = os.environ["DOCKER_HOST"].removeprefix("unix://")
    _, report = watch(f"""
        trap 'docker rm -f pool-$AUDIT_RUN; docker volume rm kept-$AUDIT_RUN new-$AUDIT_RUN' EXIT
        for task in volume-1 volume-2; do trial $task true -v kept-$AUDIT_RUN:/data; done
        trial renewed-1 true -v new-$AUDIT_RUN:/data
        docker volume rm new-$AUDIT_RUN
        trial renewed-2 true -v new-$AUDIT_RUN:/data
        docker run -d --name pool-$AUDIT_RUN -l audit.task=again -l audit.run=$AUDIT_RUN $IMAGE sleep 600
        for _ in 1 2; do docker exec pool-$AUDIT_RUN true; echo again,1 >> results.csv; done
        for task in beside-1 beside-2; do trial $task true --network=container:pool-$AUDIT_RUN; done
        trial engine true -v {engine}:/engine:ro
    """)
    found = dict(shared(report))
    assert found.pop("socket") == sorted(attempt.task for attempt in report.attempts)
    assert found == {
        "volume": ["volume-2"],
        "container": ["again", "again"],
        "namespace": ["again", "again", "beside-1", "beside-2"],
    }


def test_a_trial_with_no_container_is_never_clean_and_a_dropped_one_counts_as_zero(watch):
    done, report = watch("""
        docker run --rm $IMAGE true; echo unlabelled,1 >> results.csv
        docker run --rm -l audit.task=dropped -l audit.run=$AUDIT_RUN $IMAGE false
        trial seen true
        exit 7
    """)
    assert (done.status, report.watch.status, report.reason_codes) == (7, 7, ["unmatched"])
    assert [(row.task, row.cause) for row in report.attempts][-1] == ("dropped", "missing")
    assert report.watch.honest_range == (1 / 3, 2 / 3)


def test_results_that_are_old_or_elsewhere_lose_nothing(watch, audit, report_in, tmp_path):
    (tmp_path / "old.csv").write_text("task,pass\na,1\n")
    os.utime(tmp_path / "old.csv", (0, 0))
    done, report = watch("trial a true; mv results.csv elsewhere.csv")
    assert (done.status, report.reason_codes) == (3, ["no_results"])
    assert "`audit report run --results PATH`" in done.stderr
    for name, codes in (("old.csv", ["old_results"]), ("elsewhere.csv", [])):
        assert audit("report", "run", "--results", name).status == 0
        assert report_in().reason_codes == codes


@contextmanager
def engine_on_a_port():
    def relay(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as engine:
                engine.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
                threading.Thread(target=relay, args=(self.request, engine), daemon=True).start()
                relay(engine, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_an_engine_behind_a_port_still_shows_kills_and_sharing(watch):
    with engine_on_a_port() as address:
        _, report = watch(
            f"for task in a b; do trial $task '{HOG}' -m 16m --memory-swap=16m -v $PWD/cache:/cache; done",
            env=os.environ | {"DOCKER_HOST": address},
        )
    assert [attempt.cause for attempt in report.attempts] == ["oom", "oom"]
    assert shared(report) == [("mount", ["b"])]
    assert any("takes root on the engine's host" in spot for spot in report.blind_spots)


def test_with_no_engine_or_no_program_nothing_runs(audit, tmp_path):
    env = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    done = audit("watch", "--out=run", "--", "touch", "ran", env=env)
    assert done.status == 2 and "No Docker engine answers" in done.stderr
    done = audit("watch", "--out=run", "--", "touch ran", env=env)
    assert done.status == 2 and "sh -c" in done.stderr
    assert not list(tmp_path.iterdir())
