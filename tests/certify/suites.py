"""Short ways to write a suite, certify it and read the result."""

import json

import auditor
from tests.needs import require

SIZE = {"cpus": 1, "memory": "512M"}
SOUND = {"id": "sound", "solution": "echo 42 > answer.txt", "test": "grep -q 42 answer.txt"}
COMMIT = "git add . && git -c user.name=t -c user.email=t@example.org commit -qm change"
REPOSITORY = f"git init -q . && echo v1 > app.txt && {COMMIT}"
GIT_RESET = "git clean -fdx && git reset --hard"

HARBOR_SETTINGS = (
    '[agent]\ntimeout_sec = 600\n[environment]\ncpus = 1\nmemory_mb = 512\nnetwork_mode = "no-network"\n'
)
VERIFIER = "#!/bin/sh\nif [ -e /tmp/solved ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"
SOLUTION = "#!/bin/sh\ntouch /tmp/solved\n"


def _value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def toml(*tasks, protocol=None, **machine):
    """A key of the machine that is None is left out."""

    def table(keys):
        return "".join(f"{key} = {_value(value)}\n" for key, value in keys.items() if value is not None)

    text = table({"protocol": protocol}) + f"[machine]\n{table(SIZE | machine)}"
    return text + "".join(f"[[task]]\n{table(task)}" for task in tasks or [SOUND])


def write(folder, files):
    for name, text in files.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return folder


def harbor_task(folder, image, files=(), dockerfile=""):
    usual = {
        "task.toml": HARBOR_SETTINGS,
        "instruction.md": "Do the task.\n",
        "environment/Dockerfile": f"FROM {image}\n{dockerfile}",
        "solution/solve.sh": SOLUTION,
        "tests/test.sh": VERIFIER,
    }
    write(folder, usual | dict(files))


def waive_tampering(dataset):
    """For a test of something else, whose verifiers run beside the agent."""
    settings = f'dataset = "{dataset.name}"\nwaive = {{ tampering = "The agent is trusted." }}\n'
    write(dataset.parent, {f"{dataset.name}.audit.toml": settings})


def certify_path(path, out, max_infra=0.01, **options):
    """Few trials and a coarse order audit show a steady fault as well as many would."""
    settings = auditor.Options(**{"trials": 2, "sensitivity": 0.95, "jobs": 2, **options})
    return auditor.certify_suite(auditor.load_suite(path), settings, max_infra=max_infra, out=out)


def certify(folder, text, **options):
    return certify_path(write(folder, {"audit.toml": text}) / "audit.toml", folder / "run", **options)


def check(report, name):
    return next(result for result in report.checks if result.name == name)


def failures(report):
    """The tasks of each check that fails."""
    return {result.name: result.tasks for result in report.checks if result.status == "fail"}


def channels(report, status):
    return {row.name for row in report.channels if row.status == status}


def require_limits(report):
    limits = [limit for machine in report.manifest.machines for limit in machine.limits.values()]
    require(all(limit.enforced for limit in limits), "this user cannot have limits enforced")


def assert_certified(report):
    require_limits(report)
    assert [result for result in report.checks if result.status != "pass"] == []
    assert report.verdict == "certified"
