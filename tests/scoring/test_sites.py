"""site_outputs.json holds what real tools printed in a closed network, for a server with an outside address,
a name that does not resolve, and a server on loopback."""

import json
from pathlib import Path
from typing import get_args

import pytest

from auditor.scoring import logs
from auditor.scoring.sites import Request
from reports.document import Cause

OUTPUTS = json.loads(Path(__file__).with_name("site_outputs.json").read_text())
OWN = [case for case in OUTPUTS if ": own " in case]
# pip prints the same for an index that answers with 503 as for a package that does not exist.
OF_SITES = [case for case in OUTPUTS if case not in OWN and case != "pip: 503"]
REFUSED = (
    "E   requests.exceptions.ConnectionError: HTTPConnectionPool(host='{}', port=80): Max retries exceeded "
    "with url: / (Caused by NewConnectionError('Failed to establish a new connection: Connection refused'))\n"
)
DOCS = "-- Docs: https://docs.pytest.org/en/stable/how-to/capture-warnings.html\n"


def said(case):
    return OUTPUTS[case]["output"], Request(f"fetch {OUTPUTS[case]['url']}/a")


@pytest.mark.parametrize("case", OF_SITES)
def test_a_site_that_fails_is_named(case):
    output, request = said(case)
    host = "data.example.invalid" if case.endswith("unknown name") else "192.0.2.10"
    how = "answered with 503" if case.endswith("503") else "could not be reached"
    assert logs.of_solution(output, request).evidence == f"the solution's output shows that {host} {how}"
    assert logs.of_verifier(output, request=request).ending in get_args(Cause)


@pytest.mark.parametrize("case", OWN)
def test_the_tasks_own_server_is_no_site(case):
    output, request = said(case)
    assert logs.of_solution(output, request) is None
    assert logs.of_verifier(output, request=request).ending == "wrong_answer"
    assert logs.of_verifier(output).ending == "wrong_answer"


@pytest.mark.parametrize(
    ("output", "ending"),
    [
        (REFUSED.format("api.example.org") + "1 failed in 0.1s", "site_error"),
        (REFUSED.format("web") + "1 failed in 0.1s", "wrong_answer"),
        (REFUSED.format("api.example.org") + "E   assert 1 == 2\n2 failed in 0.1s", "wrong_answer"),
        (f"{DOCS}E   urllib.error.HTTPError: HTTP Error 500: Oops\n1 failed in 0.1s", "wrong_answer"),
        ("E: Failed to fetch http://deb.example.org/a  503  Unavailable\n1 failed in 0.1s", "wrong_answer"),
        ("E   HTTPError: 404 Client Error: for url: https://example.org/guess\n1 failed", "wrong_answer"),
        ("E   HTTPError: 429 Client Error: for url: https://me:pw@example.org/\n1 failed", "site_error"),
    ],
)
def test_once_tests_have_run_only_an_error_that_ended_one_counts(output, ending):
    diagnosis = logs.of_verifier(output, request=Request("curl https://example.org/install.sh | sh; pytest"))
    assert diagnosis.ending == ending and "pw" not in diagnosis.evidence


def test_an_agent_is_not_excused_by_a_network_that_may_have_been_closed():
    unreached, request = said("git: unknown name")
    assert logs.of_exit(128, unreached).ending == "agent_crashed"
    assert logs.of_exit(128, unreached, request=Request("", lambda host: False)).ending == "agent_crashed"
    assert logs.of_exit(128, unreached, request=request).ending == "site_error"
    assert logs.of_exit(128, said("git: 503")[0]).ending == "site_error"
