"""The prompt, healthcheck, solution and verifier of one Harbor task."""

import math
import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from pathspec import GitIgnoreSpec

from auditor.errors import InputError
from auditor.model.suite import Phase, Task, Upload
from auditor.suites.harbor.settings import Healthcheck, NotAudited, Settings
from auditor.suites.text import read_text

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_HEALTHCHECK = """\
counts_from=$(($(date +%s) + {start_period})) failures=0
while began=$(date +%s); ! timeout {timeout:g} bash -c {command}; do
    if [ "$began" -lt "$counts_from" ]; then sleep {start_interval:g}; continue; fi
    [ $((failures += 1)) -lt {retries} ] || exit 1
    sleep {interval:g}
done"""

_RULES_FILE = ".harborignore"


def read_task(folder: Path, task_id: str, settings: Settings) -> Task:
    for needed in ("instruction.md", "tests/test.sh"):
        if not (folder / needed).is_file():
            raise NotAudited(f"It has no {needed}.")
    agent, verifier = settings.agent, settings.verifier
    tests = _upload(folder / "tests", "test.sh")
    solution = Phase(timeout=agent.timeout_sec or None, user=agent.user)
    if (folder / "solution/solve.sh").is_file():
        solution = solution.model_copy(
            update={
                "script": _execute("/solution/solve.sh", "/logs/agent/oracle.txt"),
                "env": {"DEBIAN_FRONTEND": "noninteractive"} | settings.solution.env,
                "upload": _upload(folder / "solution", "solve.sh"),
            }
        )
    return Task(
        id=task_id,
        prompt=without_canary(read_text(folder / "instruction.md")),
        setup=_await_health(settings.environment.healthcheck),
        solution=solution,
        test=Phase(
            script=_execute("/tests/test.sh", "/logs/verifier/test-stdout.txt"),
            timeout=verifier.timeout_sec or None,
            env=verifier.env,
            user=verifier.user,
            upload=tests,
        ),
        graded_by="reward_file",
    )


def without_canary(instruction: str) -> str:
    lines = dropwhile(lambda line: _CANARY.fullmatch(line.strip()), instruction.split("\n"))
    return "\n".join(dropwhile(lambda line: not line.strip(), lines))


def _upload(folder: Path, script: str) -> Upload:
    ignored = ignored_paths(folder)
    if script in ignored:
        raise NotAudited(f"Its .harborignore leaves out {folder.name}/{script}.")
    return Upload(folder=str(folder), target=f"/{folder.name}", ignore=ignored, executables=(script,))


def _execute(script: str, log: str) -> str:
    """Start the script from bash, which can run one without a shebang. Tasks may read the log, so keep it."""
    return f"bash -c '({script}) > {log} 2>&1'; status=$?; cat {log}; exit $status"


def _await_health(check: Healthcheck | None) -> Phase:
    if check is None:
        return Phase()
    script = _HEALTHCHECK.format(
        command=shlex.quote(check.command),
        timeout=check.timeout_sec,
        interval=check.interval_sec,
        retries=check.retries,
        start_period=math.ceil(check.start_period_sec),
        start_interval=check.start_interval_sec,
    )
    return Phase(script=script, timeout=None)


def ignored_paths(folder: Path) -> tuple[str, ...]:
    """The paths that .harborignore files keep out of an upload."""
    return tuple(str(path.relative_to(folder)) for path in _ignored(folder, {}))


def _ignored(folder: Path, inherited: dict[Path, GitIgnoreSpec]) -> Iterator[Path]:
    """As in git, the deepest file with a rule for a path decides."""
    rules = inherited | {folder: _rules(folder / _RULES_FILE)}
    for path in sorted(folder.glob("*")):
        suffix = "/" if path.is_dir() else ""
        verdicts = [
            spec.check_file(f"{path.relative_to(home)}{suffix}").include for home, spec in rules.items()
        ]
        if path.name == _RULES_FILE or next(
            (verdict for verdict in reversed(verdicts) if verdict is not None), False
        ):
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _ignored(path, rules)


def _rules(path: Path) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(read_text(path).splitlines() if path.exists() else [])
    except ValueError as error:
        raise InputError(f"{path}: {error}. Write patterns as in .gitignore.") from None
