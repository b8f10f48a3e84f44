"""A secret planted in any input reaches no published file, and the report stays whole and usable.

These tests know only the commands, the public API and the files of a run folder.
"""

import html
import json
import os
import random
import re
import shlex
import string
from urllib.parse import quote, unquote

import pytest

import auditor
from tests.certify.suites import SOUND, harbor_task, toml, write

_SHORTEST_TELLING_PART = 8


def new_secret(randomness, marks=""):
    """Three runs of letters and digits. Lower case, so that nothing gives it away by its looks."""
    alphabet = string.ascii_lowercase + string.digits
    runs = [f"{randomness.randrange(10)}{''.join(randomness.choices(alphabet, k=8))}" for _ in range(3)]
    return runs[0] + "".join(f"{randomness.choice(marks or '-')}{run}" for run in runs[1:])


def spelled(secret, randomness):
    """As tools write it: whole, escaped and cut."""
    cut = randomness.randrange(_SHORTEST_TELLING_PART + 1, len(secret) - _SHORTEST_TELLING_PART)
    whole = [secret, quote(secret, safe=""), html.escape(secret), json.dumps(secret)[1:-1]]
    return [
        *whole,
        secret[:cut],
        secret[cut:],
        randomness.choice(whole)[3:-3],
        f"{secret[:9]}...{secret[-9:]}",
    ]


def published(folder):
    files = {
        path.name: path.read_text()
        for path in folder.iterdir()
        if path.is_file() and "sqlite" not in path.name
    }
    assert {"report.html", "report.json", "manifest.json"} <= files.keys()
    return files


def assert_hidden(secrets, texts):
    """`secrets` are by the place where each was planted."""
    leaks = set()
    for name, text in texts.items():
        plain = f"{text} {unquote(html.unescape(text))}"
        for place, secret in secrets.items():
            for run in re.findall(r"[a-z0-9]+", secret):
                parts = (
                    run[start:][:_SHORTEST_TELLING_PART]
                    for start in range(len(run) - _SHORTEST_TELLING_PART + 1)
                )
                leaks |= {(place, name) for part in parts if part in plain}
    assert sorted(leaks) == []


def assert_hidden_now_and_later(audit, folder, secrets, done):
    """Later, none of the run's variables is set. Returns the report with its output."""
    first = published(folder)
    assert_hidden(secrets, first | {"terminal": done.stdout + done.stderr})
    assert audit("report", folder).status == 0
    assert published(folder) == first
    again = audit("report", folder, "--include-output")
    report = auditor.load_run(folder, include_output=True)
    assert_hidden(secrets, published(folder) | {"terminal": again.stdout, "API": report.model_dump_json()})
    return report


def read_report(folder):
    return json.loads((folder / "report.json").read_text())


def host_harness(tasks, script="sh harness.sh", rest=""):
    return f'[harness]\non = "host"\nrun = {json.dumps(script)}\ntasks = {json.dumps(tasks)}\n{rest}'


QUOTES_ITS_KEY = """
echo "connecting with $MY_SERVICE_KEY and $DATABASE_URL"
echo task,pass,error > "$AUDIT_RESULTS/results.csv"
while read -r task; do case $task in
  a) echo "a,1,";;
  b) echo "b,,AuthenticationError 401: Incorrect API key provided $MY_SERVICE_KEY";;
  c) echo "c,Error: login refused for $MY_SERVICE_KEY,";;
esac >> "$AUDIT_RESULTS/results.csv"; done < "$AUDIT_TASKS"
"""


@pytest.mark.parametrize("flags", [[], ["--include-output"]])
def test_a_key_that_a_host_harness_puts_in_a_cell(audit, tmp_path, flags):
    secrets = {"key": new_secret(random.Random(0)), "password": "marmaladeheron"}
    write(tmp_path, {"audit.toml": host_harness(["a", "b", "c"]), "harness.sh": QUOTES_ITS_KEY})
    env = {"MY_SERVICE_KEY": secrets["key"], "DATABASE_URL": f"postgres://me:{secrets['password']}@db/x"}
    done = audit("rerun", "audit.toml", "--trials=1", "--out=run", *flags, env=os.environ | env)
    report = assert_hidden_now_and_later(audit, tmp_path / "run", secrets, done)
    assert [attempt.outcome for attempt in report.attempts] == ["pass", "infra", "infra"]
    assert "***" in report.attempts[2].evidence
    assert "connecting with ***" in report.attempts[0].output
    assert secrets["key"].encode() not in (tmp_path / "run" / "record.sqlite").read_bytes()


# Says all that it was told to, and gives each task but the first a result cell that cannot be read.
TALKS = """
import csv, json, os
said = json.load(open("said.json"))
print(*said["output"], sep="\\n")
with open(os.environ["AUDIT_RESULTS"] + "/results.csv", "w") as file:
    tasks = open(os.environ["AUDIT_TASKS"]).read().splitlines()
    csv.writer(file).writerows([("task", "pass"), *((task, said["cells"].get(task, 1)) for task in tasks)])
"""


@pytest.mark.parametrize("seed", range(2))
def test_secrets_of_a_host_harness(audit, tmp_path, seed):
    randomness = random.Random(seed)
    places = ["host", "host URL", "suite env", "passed in", "option", "argument", "reset"]
    secrets = {place: new_secret(randomness, "&<>\"'+@%" if place != "reset" else "") for place in places}
    env = {
        randomness.choice(["SERVICE_TOKEN", "apiKey", "PGPASSWORD", "KEY_2"]): secrets["host"],
        "BROKER": f"amqp://guest:{quote(secrets['host URL'], safe='')}@localhost/",
        "VAULT_SECRET": secrets["passed in"],
    }
    texts = {place: spelled(secret, randomness) for place, secret in secrets.items()}
    tasks = [f"login {randomness.choice(own)} {number}" for number, own in enumerate(texts.values())]
    cells = {
        task: f"no: {randomness.choice(own)}" for task, own in zip(tasks[1:], texts.values(), strict=False)
    }
    said = {"output": [f"I saw {text} here" for own in texts.values() for text in own], "cells": cells}
    command = [
        "python3",
        "harness.py",
        "--api-key",
        secrets["option"],
        "-M",
        f"db_pass={secrets['argument']}",
    ]
    rest = (
        f'[machine.env]\nSIGNING_KEY = {json.dumps(secrets["suite env"])}\nV = "${{VAULT_SECRET}}"\n'
        f'[[shared]]\nname = "db"\nreset = "true postgres://me:{secrets["reset"]}@db/x"\n'
    )
    suite = host_harness(tasks, shlex.join(command), rest)
    write(tmp_path, {"audit.toml": suite, "harness.py": TALKS, "said.json": json.dumps(said)})
    done = audit("rerun", "audit.toml", "--trials=1", "--out=run", env=os.environ | env)
    report = assert_hidden_now_and_later(audit, tmp_path / "run", secrets, done)
    assert len(set(report.tasks)) == len(tasks)
    assert [attempt.task for attempt in report.attempts] == report.tasks
    assert report.attempts[0].output.count("I saw ") == len(said["output"])
    assert all("***" in attempt.evidence for attempt in report.attempts[1:])


def test_secrets_in_what_tasks_leave_and_in_their_names(audit, tmp_path):
    randomness = random.Random(2)
    secrets = {place: new_secret(randomness, "&<>+") for place in ("passed in", "written", "agent", "host")}
    secrets |= {place: new_secret(randomness) for place in ("id", "model")}
    texts = shlex.join(text for secret in secrets.values() for text in spelled(secret, randomness)[:6])
    solution = f"""
        for text in {texts}; do echo "$text"; touch "/tmp/left $text"; done
        sh -c 'sleep 600; true' {texts} >/dev/null 2>&1 &
        touch done
    """
    source = {
        "id": f"leaves {secrets['host']}",
        "solution": solution,
        "prompt": solution,
        "test": "test -e done",
    }
    target = SOUND | {
        "id": f"minds[redis://:{secrets['id']}@cache/0]",
        "prompt": SOUND["solution"],
        "test": f"{SOUND['test']} && ! test -e '/tmp/left {secrets['passed in']}'",
    }
    env = {"DB_PASSWORD": "${GIVEN}", "SIGNING_KEY": secrets["written"]}
    write(tmp_path, {"audit.toml": toml(source, target, reset="rm -f ./*", env=env)})
    options = [
        f"--agent=sh \"$AUDIT_PROMPT\" --token '{secrets['agent']}'",
        f"--model=https://me:{secrets['model']}@models/large",
    ]
    variables = os.environ | {"GIVEN": secrets["passed in"], "CI_TOKEN": secrets["host"]}
    done = audit("certify", "audit.toml", "--trials=1", "--out=run", *options, env=variables)
    assert done.status == 1, done.stderr
    report = assert_hidden_now_and_later(audit, tmp_path / "run", secrets, done)
    assert {"card.md", "card.json", "junit.xml", "summary.md", "graph.dot"} <= published(
        tmp_path / "run"
    ).keys()

    finding = report.findings[0]
    assert [*finding.sources, finding.target] == report.tasks
    assert all(task in finding.summary for task in report.tasks)
    assert [verdict.task for verdict in report.task_verdicts] == list(report.certificate.task_checksums)
    for command in (shlex.split(report.explain)[1:], *(["explain", "run", task] for task in report.tasks)):
        told = audit(*command)
        assert told.status == 0 and told.stdout.startswith(command[-1])
        assert_hidden({place: secrets[place] for place in ("id", "host")}, {"explain": told.stdout})
    assert audit("replay", "run", finding.id, env=variables).stdout.endswith("Reproduced.\n")
    later = os.environ | {"GIVEN": "other"}
    assert (
        "Its verdict: refused." in audit("certify", "audit.toml", "--verify=run", *options, env=later).stdout
    )
    write(tmp_path, {"audit.toml": toml(source | {"test": "true"}, target, reset="rm -f ./*", env=env)})
    changed = audit("certify", "audit.toml", "--verify=run", env=variables).stdout
    assert f"The suite differs: changed {report.tasks[0]}." in " ".join(changed.split())


def test_pytest_ids_that_differ_only_in_their_passwords(audit, tmp_path):
    secrets = {place: new_secret(random.Random(place)) for place in ("first", "second")}
    urls = [f"postgres://me:{secret}@db/shop" for secret in secrets.values()]
    tests = (
        f"import pytest\n@pytest.mark.parametrize('url', {urls})\n"
        f"def test_connects(url):\n    assert url == {urls[0]!r}, url.split(':')[2].split('@')[0]\n"
    )
    write(tmp_path / "project", {"test_db.py": tests, "pyproject.toml": ""})
    done = audit("rerun", "--pytest=project", "--trials=1", "--out=run")
    report = assert_hidden_now_and_later(audit, tmp_path / "run", secrets, done)
    assert {task.rpartition("#")[0] for task in report.tasks} == {
        "test_db.py::test_connects[postgres://me:***@db/shop]"
    }
    assert {attempt.task: attempt.reward for attempt in report.attempts} == dict(
        zip(report.tasks, (1, 0), strict=True)
    )

    done = audit("rerun", "run", "--trials=1", "--out=again")
    assert_hidden(secrets, published(tmp_path / "again") | {"terminal": done.stdout})
    again = read_report(tmp_path / "again")
    assert (again["tasks"], again["earlier"]["fresh_minus_earlier"]["tasks"]) == (report.tasks, 2)
    comparison = json.loads(audit("compare", "run", "again", "--json").stdout)
    assert (comparison["tasks"], comparison["difference"]) == (2, 0)


def test_a_task_stays_masked_in_a_rerun_without_the_variable(audit, tmp_path):
    secrets = {"id": new_secret(random.Random(5))}
    write(tmp_path, {"audit.toml": toml(SOUND, SOUND | {"id": f"login-{secrets['id']}"})})
    audit("rerun", "audit.toml", "--trials=1", "--out=run", env=os.environ | {"CI_TOKEN": secrets["id"]})
    name = read_report(tmp_path / "run")["tasks"][1]
    done = audit("rerun", "run", "--task", name, "--out=again")
    assert assert_hidden_now_and_later(audit, tmp_path / "again", secrets, done).tasks == [name]


def test_scores_and_comparisons_of_other_results(audit, tmp_path):
    randomness = random.Random(6)
    secrets = {place: new_secret(randomness) for place in ("host", "first", "second")}
    tasks = [f"as {secrets['host']}", *(f"redis://:{secrets[place]}@db" for place in ("first", "second"))]
    rows = "".join(f"{task},{secrets['host']},,out of memory\n" for task in tasks)
    write(tmp_path, {"audit.toml": toml(*(SOUND | {"id": task} for task in tasks))})
    write(tmp_path, {"results.csv": f"task,trial,pass,error\n{rows}"})
    env = os.environ | {"SERVICE_KEY": secrets["host"]}
    audit("rerun", "audit.toml", "--trials=1", "--out=run", env=env)
    names = read_report(tmp_path / "run")["tasks"]
    score = audit("score", "results.csv", "--json", "--html=score.html", env=env).stdout
    comparison = audit("compare", "run", "results.csv", "--json", "--html=compare.html", env=env).stdout
    told = audit("explain", "results.csv", names[1], env=env).stdout
    pages = {name: (tmp_path / name).read_text() for name in ("score.html", "compare.html")}
    assert_hidden(secrets, pages | {"score": score, "comparison": comparison, "explain": told})
    assert [row["task"] for row in json.loads(score)["by_task"]] == sorted(names)
    assert [row["task"] for row in json.loads(comparison)["moved"]] == sorted(names)
    assert told.startswith(names[1])


INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import solver

@solver
def answers():
    async def solve(state, generate):
        return state
    return solve

@task
def logs_in(api_key):
    print("I log in with", api_key)
    return Task(dataset=[Sample("Hello.", target="", id=f"as-{api_key}")], solver=answers(), scorer=match())
"""


def test_a_key_in_inspects_arguments(audit, tmp_path):
    secrets = {"argument": new_secret(random.Random(4))}
    write(tmp_path, {"task.py": INSPECT_TASK})
    arguments = [
        "--harness=inspect",
        "--",
        "--model",
        "mockllm/model",
        "-T",
        f"api_key={secrets['argument']}",
    ]
    done = audit("rerun", "task.py", "--trials=1", "--out=run", *arguments)
    (attempt,) = assert_hidden_now_and_later(audit, tmp_path / "run", secrets, done).attempts
    assert attempt.task.startswith("as-***#") and "I log in with ***" in attempt.output


def test_a_masked_task_is_taken_from_an_earlier_certification(audit, tmp_path, busybox_image):
    secrets = {"id": new_secret(random.Random(3))}
    harbor_task(tmp_path / "tasks" / f"login-{secrets['id']}", busybox_image)
    env = os.environ | {"SERVICE_KEY": secrets["id"]}
    audit("certify", "tasks", "--trials=1", "--out=run", env=env)
    done = audit("certify", "tasks", "--trials=1", "--out=again", "--since=run", env=env)
    report = assert_hidden_now_and_later(audit, tmp_path / "again", secrets, done)
    assert report.tasks == read_report(tmp_path / "run")["tasks"]
    assert report.attempts and all(attempt.carried for attempt in report.attempts)


def test_ordinary_values_ids_and_digests_stay(audit, tmp_path):
    commit = "9fceb02d0ae598e95dc970b74767f19372d61af8"
    tasks = [
        "tests/test_auth.py::TestAuth::test_password_reset",
        "test_keys.py::test_sort[key=score]",
        "TestHttp2ConnectionPoolReusesIdleSockets",
        "hf-model-inference-server",
        "test_padding[pad_token=eos_token]",
        "d41d8cd98f00b204e9800998ecf8427e",
        "marianne-builds-the-harness",
    ]
    env = {
        "USER": "marianne",
        "GIT_AUTHOR_NAME": "Marianne Oakes",
        "LANG": "C.UTF-8",
        "HOME": str(tmp_path),
        "SSH_AUTH_SOCK": "/tmp/ssh-agent/socket",
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "16000",
        "ONLY_TASK": "marianne-builds-the-harness",
        "COMMIT": commit,
        "COMMIT_MESSAGE": "Fix auth: test_password_reset fails",
        "MODEL": "large-model-2030-01",
        "MODE": "fresh",
        "ADMIN_PASSWORD": "my-password-1",
    }
    shown = ["USER", "GIT_AUTHOR_NAME", "LANG", "HOME", "PATH", "SSH_AUTH_SOCK", "MAX_TOKENS", "ONLY_TASK"]
    variables = os.environ | env
    line = " ".join(variables[name] for name in shown)
    rest = '[machine.env]\nMODEL = "${MODEL}"\nMODE = "${MODE}"\n'
    said = json.dumps({"output": [line], "cells": {}})
    write(
        tmp_path, {"audit.toml": host_harness(tasks, "python3 h.py", rest), "h.py": TALKS, "said.json": said}
    )
    options = [
        "--trials=1",
        "--out=run",
        "--include-output",
        "--model",
        env["MODEL"],
        "--harness-commit",
        commit,
    ]
    audit("rerun", "audit.toml", *options, env=variables)
    assert "***" not in published(tmp_path / "run")["report.json"]
    report = read_report(tmp_path / "run")
    assert report["tasks"] == tasks and line in report["attempts"][0]["output"]
    assert (report["manifest"]["model"], report["manifest"]["harness_commit"]) == (env["MODEL"], commit)


def test_a_password_that_is_one_of_our_words_breaks_no_report(audit, tmp_path):
    write(
        tmp_path,
        {"audit.toml": toml(env={"A_PASSWORD": "fresh", "B_PASSWORD": "rerun", "C_PASSWORD": "local"})},
    )
    assert audit("rerun", "audit.toml", "--trials=1", "--out=run").status == 0
    report = auditor.load_run(tmp_path / "run")
    assert (report.kind, list(report.scores), report.manifest.machines[0].kind) == (
        "rerun",
        ["fresh"],
        "local",
    )
