"""What an agent's ending and a verifier's output show of a trial that was graded and did not pass."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from click import unstyle

from auditor.scoring import sites
from auditor.scoring.causes import AGENT_ENDINGS, recognise
from auditor.scoring.sites import Request
from reports.document import Ending

FAILED_DOWNLOAD, MISSING_RUNNER, MISSING_TOOL = "a failed download", "a missing test runner", "a missing tool"
_RUNNERS = r"(?:pytest|uvx?|python[\d.]*|pip3?|curl|wget|node|np[mx]|bun|cargo|go|mvn|bats|Rscript)"
_SIGNS = {
    FAILED_DOWNLOAD: re.compile(
        r"Could not resolve host|Temporary failure (in name resolution|resolving)|Failed to (fetch|download)"
        r"|No matching distribution found|Unable to locate package|curl: \((6|7|35)\)"
        r"|curl: \(28\) (Failed to connect|Resolving)|CONNECT tunnel failed"
        r"|unable to resolve host address|EAI_AGAIN|failed to download http"
    ),
    MISSING_RUNNER: re.compile(
        rf": {_RUNNERS}: (command )?not found|No module named '?(pytest|nose|unittest|tox)\b"
    ),
    # This sign is weaker than the others, because the task may be to make that tool.
    MISSING_TOOL: re.compile(r"command not found|: \d+: [^:]+: not found|^sh: [^:]+: not found"),
    "that no test was collected": re.compile(r"no tests ran|collected 0 items(?! / \d+ error)|Ran 0 tests"),
}
_RAN = re.compile(
    r"\b[1-9]\d* (passed|failed|passing|failing)\b|\b[1-9]\d* errors? in [\d.]+s|^Ran [1-9]\d* "
    r"tests?|^(not )?ok \d",
    re.MULTILINE,
)
_QUOTES_AN_ERROR = re.compile(r"^(E|>) |^FAILED |\bassert|AssertionError|\bexpected\b", re.IGNORECASE)
# A test of the agent's own server fails in the same words as a download.
_IS_LOCAL = re.compile(r"localhost|127\.0\.0\.1")
_FAILED_TEST = re.compile(r"^(FAILED|ERROR|FAIL:?|not ok) |\b[1-9]\d* (failed|failing)\b")
_FAILED_ASSERTION = re.compile(r"AssertionError|^E +assert |^FAILED .* - assert ", re.MULTILINE)
_RAISED = re.compile(r"\w(Error|Exception|Timeout)\b")
_EXIT_STATUS = re.compile(r"\(exit (-?\d+)\)|exit(?:ed with)? (?:code |status )?(-?\d+)")
_SIGNALS = {129: "SIGHUP", 130: "SIGINT", 137: "SIGKILL", 143: "SIGTERM"}
_LAST_LINES, _LONGEST_LINE, _MOST_READ = 5, 400, 128 << 10


class Diagnosis(NamedTuple):
    ending: Ending
    evidence: str
    """A class or a known phrase, which may be published."""
    lines: tuple[str, ...] = ()
    """Lines quoted from the log. They may hold a secret."""
    log: str = ""


def end_of(path: Path) -> str:
    """The end of a log, or nothing unless it is a plain file: a task can put a link or a pipe there."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, 2) - _MOST_READ, 0))
        return file.read().decode(errors="replace")


def last_lines(text: str, count: int = _LAST_LINES) -> tuple[str, ...]:
    lines = (line.strip() for line in unstyle(text[-_MOST_READ:]).splitlines())
    return tuple([line[:_LONGEST_LINE] for line in lines if line and line != "stderr: None"][-count:])


def sign_of_no_tests(output: str) -> tuple[str, str] | None:
    """The sign that a verifier never got to its tests, and the line that shows it."""
    if _RAN.search(output := unstyle(output)):
        return None
    lines = [
        line for line in output.splitlines() if not (_QUOTES_AN_ERROR.search(line) or _IS_LOCAL.search(line))
    ]
    for sign, pattern in _SIGNS.items():
        if sign == FAILED_DOWNLOAD and sites.asks_only_own_servers(output):
            continue
        for line in lines:
            if pattern.search(line):
                return sign, line[:_LONGEST_LINE]
    return None


def of_verifier(
    output: str, log: str = "", has_run_tests: bool = False, request: Request | None = None
) -> Diagnosis:
    if not has_run_tests and (found := sign_of_no_tests(output)) and found[0] != MISSING_TOOL:
        return Diagnosis("tests_never_ran", f"the verifier's output shows {found[0]}", found[1:], log)
    if site := of_sites(output, request or Request(), "the verifier's", has_run_tests):
        return site._replace(log=log)
    failed = "\n".join(line for line in unstyle(output).splitlines() if _FAILED_TEST.search(line))
    evidence = "the tests ran, and failed" if failed or has_run_tests else "graded as wrong"
    return Diagnosis("wrong_answer", evidence, last_lines(failed or output), log)


def _of_site(whose: str, failure: sites.SiteFailure) -> Diagnosis:
    return Diagnosis("site_error", f"{whose} output shows that {failure.clause}", (failure.line,))


def of_proxy(statuses: Mapping[str, str]) -> Diagnosis | None:
    """A quiet client prints nothing of a site's failure, but the proxy has seen each site's last answer."""
    for host, status in statuses.items():
        failure = sites.SiteFailure(host, status, "")
        if not status or (status >= "400" and not failure.may_be_a_wrong_request):
            return Diagnosis("site_error", f"the proxy saw that {failure.clause}")
    return None


def _lines(output: str) -> list[str]:
    return [line[:_LONGEST_LINE] for line in unstyle(output[-_MOST_READ:]).splitlines()]


def of_sites(output: str, request: Request, whose: str, has_run_tests: bool = False) -> Diagnosis | None:
    """Once tests have run, only an error that ended one counts, and none beside a failed assertion."""
    if _FAILED_ASSERTION.search(output := unstyle(output)):
        return None
    has_run_tests = has_run_tests or bool(_RAN.search(output))
    for failure in sites.failures(_lines(output), request._replace(script="") if has_run_tests else request):
        has_ended_a_test = _RAISED.search(failure.line) and not failure.line.startswith("WARNING")
        is_deciding = has_ended_a_test or not has_run_tests
        if is_deciding and not failure.may_be_a_wrong_request:
            return _of_site(whose, failure)
    return None


def of_solution(output: str, request: Request) -> Diagnosis | None:
    """A reference guesses no address and tries nothing out, so any failure of a site counts."""
    failure = next(sites.failures(_lines(output), request), None)
    return failure and _of_site("the solution's", failure)


def of_exit(status: int | None, output: str, log: str = "", request: Request | None = None) -> Diagnosis:
    """Diagnose an agent that ended badly. Only its last lines count: it may have outlived earlier errors.

    Without `request`, its network may have been closed, so only a site that answered counts.
    """
    lines = last_lines(output)
    told = [line for line in lines if not _QUOTES_AN_ERROR.search(line)]
    if status is not None and (signal := _SIGNALS.get(128 - status if status < 0 else status)):
        # A timeout's kill gives this status as well as the kernel's for memory.
        kill = recognise("", "\n".join(told[-1:]))
        if not (kill and kill.cause == "oom"):
            return Diagnosis("agent_killed", f"exit status {status}, as after {signal}", lines, log)
    if failure := recognise("", "\n".join(told)):
        return Diagnosis(
            failure.cause, failure.evidence.replace("the error", "the agent's output"), lines, log
        )
    for site in sites.failures(told, request or Request()):
        if (request or site.status) and not site.may_be_a_wrong_request:
            return _of_site("the agent's", site)._replace(lines=lines, log=log)
    return Diagnosis(
        "agent_crashed", "it ended in an error" if status is None else f"exit status {status}", lines, log
    )


def of_error(error_class: str, message: str, log: str = "") -> Diagnosis:
    """Diagnose an error that did not keep its trial from being graded."""
    if error_class in AGENT_ENDINGS and AGENT_ENDINGS[error_class] != "agent_crashed":
        return Diagnosis(AGENT_ENDINGS[error_class], error_class, last_lines(message), log)
    status = _EXIT_STATUS.search(message[:200])
    # Harbor's message begins with the command, and so with the task's own prompt.
    return of_exit(
        int(status[1] or status[2]) if status else None, message.partition("\nstdout: ")[2] or message, log
    )


def deciding(agent: Diagnosis | None, verifier: Diagnosis) -> Diagnosis:
    """Choose the diagnosis that explains the loss.

    A kill for resources comes first. Tests that never ran come next, since no agent could have passed those.
    """
    if agent and (agent.ending in ("oom", "disk_full", "pid_limit") or verifier.ending == "wrong_answer"):
        return agent
    return verifier
