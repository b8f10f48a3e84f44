"""State outside the machines: the manual's recipes on real servers, and a pool of used containers."""

import os
import subprocess

import pytest

import auditor
from auditor.commands.explain import explain
from auditor.machines import proxy
from tests.certify.suites import GIT_RESET, REPOSITORY, toml
from tests.certify.test_isolation import containers
from tests.harnesses import servers
from tests.harnesses.suites import POSTGRES_RECIPE, REDIS_RECIPE, found, shell_harness, task_tables


def explained(run, task):
    return [line for section in explain(run, task) for line in section.lines]


def test_tasks_in_new_containers_that_share_postgresql(order, tmp_path, busybox_image, monkeypatch):
    with servers.postgres() as (sockets, programs):
        for name, value in {
            "PGHOST": sockets,
            "PGUSER": "audit",
            "PATH": f"{programs}:{os.environ['PATH']}",
        }.items():
            monkeypatch.setenv(name, value)
        subprocess.run(["createdb", "shop_start"], check=True)
        subprocess.run(["psql", "-qc", "create table orders (item text)", "shop_start"], check=True)
        # The image has no client, so the host lends it its own.
        lent = " ".join(
            f"-v {it}:{it}:ro" for it in ("/usr", "/lib", "/lib64", sockets) if os.path.exists(it)
        )
        sql = (
            f"docker run --rm --network none {lent} -e PGHOST -e PGUSER {busybox_image} {programs}/psql "
            "shop -Atc"
        )
        tasks = {
            "counts": f'test "$({sql} "select count(*) from orders")" = 0',
            "orders": f"""{sql} "insert into orders values ('green tea')" """,
        }
        report = order(shell_harness(tasks, keys='on = "host"') + POSTGRES_RECIPE, hunt=False)
    assert found(report) == [("confirmed", "counts", ["orders"], ["shared:shop"])]
    assert report.findings[0].survives_fresh
    assert "+INSERT INTO public.orders VALUES ('green tea');" in explained(tmp_path / "run-0", "counts")
    assert "green tea" not in (tmp_path / "run-0/report.html").read_text()


@pytest.fixture
def key_value_suite(monkeypatch):
    """Its second task passes only on what the first has stored."""
    with servers.redis() as port:
        monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{port}")
        ask = servers.ask_redis(proxy.PORT, port)
        tasks = {"stores": "bash ask set answer 42 | grep OK", "finds": "bash ask exists answer | grep 1"}
        machine = '[machine]\ncopy = "."\ncpus = 1\nmemory = "256M"\nnetwork = { allow = ["localhost"] }\n'
        yield machine + task_tables(tasks), {"ask": ask}, port


def test_tasks_on_new_machines_that_share_redis(order, tmp_path, key_value_suite):
    text, files, _ = key_value_suite
    report = order(text + REDIS_RECIPE, files, job=auditor.certify_suite, trials=1)
    assert found(report) == [("confirmed", "finds", ["stores"], ["shared:cache"])]
    assert (report.verdict, report.fresh_score.pass_rate) == ("refused", 0.5)
    assert {"isolation", "order"} <= {it.name for it in report.checks if it.status == "fail"}
    assert "+answer 42" in explained(tmp_path / "run-0", "finds")


def test_the_redis_recipe_empties_only_its_own_database(order, monkeypatch):
    with servers.redis() as port:
        monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{port}/1")
        subprocess.run(["redis-cli", "-p", port, "set", "kept", "yes"], check=True)
        order(task_tables({"a": "true"}) + REDIS_RECIPE, job=auditor.rerun, trials=1)
        assert subprocess.check_output(["redis-cli", "-p", port, "get", "kept"]) == b"yes\n"


def test_undeclared_it_is_neither_clean_nor_flaky(order, key_value_suite):
    text, files, port = key_value_suite
    report = order(text, files, jobs=1)
    assert (report.verdict, report.flaky) == ("inconclusive", [])
    assert f"reached localhost:{port}" in report.reasons[0] and "[[shared]]" in report.reasons[0]


def test_without_a_dump_the_carrier_is_still_named(order, key_value_suite):
    text, files, _ = key_value_suite
    report = order(text + REDIS_RECIPE.partition("dump =")[0], files, quick=True)
    assert found(report) == [("confirmed", "finds", ["stores"], ["shared:cache"])]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            'reset = "echo no access >&2; exit 3"',
            "The `reset` of the shared state db exited with 3. Mend it.*no access",
        ),
        ('reset = "true"\ndump = "date +%N"', "is not the same after each `reset`"),
        ('reset = "sleep 600"\ntimeout = 0.2', "did not end within 0.2 s"),
        ('reset = "true"\ndump = "sleep 600"\ntimeout = 2', "`dump` .* did not end within 2 s"),
        ('reset = "true"\ndump = "yes"', r"`dump` of the shared state db printed over \d+ MiB"),
    ],
)
def test_a_command_that_fails_ends_the_run_before_any_task(order, keys, words):
    with pytest.raises(auditor.AuditError, match=words):
        order(f'{task_tables({"a": "true"})}[[shared]]\nname = "db"\n{keys}')


def test_a_reset_that_misses_what_a_task_did_is_a_fault(order):
    block = '[[shared]]\nname = "db"\nreset = "touch rows"\ndump = "cat rows"'
    report = order(
        shell_harness({"a": "echo row >> rows"}, keys='on = "host"') + block, quick=True, trials=2, budget=4
    )
    assert report.verdict == "inconclusive"
    assert any("not the same after each `reset`" in it for it in report.reasons)


def test_a_dry_run_prints_each_command_and_runs_none(audit, tmp_path):
    block = '[[shared]]\nname = "db"\nreset = "touch was-reset"\ndump = "cat rows"'
    (tmp_path / "audit.toml").write_text(task_tables({"a": "true"}) + block)
    printed = audit("order", "audit.toml", "--dry-run").stdout
    assert "  touch was-reset\n" in printed and "  cat rows\n" in printed
    assert not (tmp_path / "was-reset").exists()


def test_a_pool_of_warm_containers_with_a_git_reset_is_refused_and_not_called_flaky(order, debian_image):
    with containers(debian_image, 2) as names:
        for name in names:
            subprocess.run(
                ["docker", "exec", name, "sh", "-c", f"mkdir /repo; cd /repo; {REPOSITORY}"], check=True
            )
        commands = {
            "create": 'next=$(head -n 1 pool); sed -i 1d pool; echo "$next" >> pool; echo "$next.$$"',
            "exec": 'docker exec -i "${AUDIT_MACHINE%.*}" sh',
            "destroy": f'docker exec -w /repo "${{AUDIT_MACHINE%.*}}" sh -c "{GIT_RESET}"',
        }
        task = {"id": "once", "solution": "true", "test": "mkdir /tmp/once"}
        text, pool = toml(task, workdir="/repo", **commands), {"pool": "\n".join(names) + "\n"}
        report = order(text, pool)
        assert (report.verdict, report.reason_codes[0], report.flaky) == ("inconclusive", "used_machines", [])
        report = order(text, pool, job=auditor.certify_suite)
        assert (report.verdict, report.flaky) == ("refused", [])
