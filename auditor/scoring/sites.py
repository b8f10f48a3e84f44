"""Find in a command's output a site that answered with an error, or could not be reached.

A task's own server fails in the same words. So an error counts only where its host is known, and is a site.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_STATUS = re.compile(
    r"(?:returned error: (?:HTTP/[\d.]+ )?|HTTP Error |\bERROR |CONNECT tunnel failed, response "
    r"|HTTPError: |(?:Client|Server) error '|^npm (?:error|ERR!) |Failed to fetch \S+ +|too many )"
    r"([45]\d\d)\b"
)
_UNREACHED = re.compile(
    r"Could not (resolve host|connect to)|Failed to (connect to|establish a new connection|resolve)"
    r"|unable to resolve host|Temporary failure (in name resolution|resolving)|Name or service not known"
    r"|bad address '|can't connect to remote host|\.\.\. failed: |<urlopen error (\[Errno (?!2\])|timed out)"
    r"|(connect|getaddrinfo) E[A-Z_]{6,}|(Read|Connection|Operation) timed out|ConnectTimeoutError"
)
_HOST = r"(\[[\da-f:]+\]|[a-z\d](?:[\w.-]{0,251}[a-z\d])?)"
_URL = re.compile(rf"https?://(?:[^\s/@]{{0,500}}@)?{_HOST}", re.IGNORECASE)
_NAMED_HOST = re.compile(
    r"(?:host=|resolve host(?::| address) |[Cc]onnect(?:ing)? to (?!server|remote host)|remote host \("
    rf"|bad address |Resolving (?=\S+ \()|(?:connect|getaddrinfo) E[A-Z_]{{6,}} )['\u2018]?{_HOST}"
)
_ANNOUNCES_A_REQUEST = re.compile(r"^Connecting to |^Looking in indexes: |\burlopen\(|^url = ")
_OWN_SERVER = re.compile(r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]")
_NO_FAULT_OF_THE_REQUEST = ("408", "429")


class SiteFailure(NamedTuple):
    host: str
    status: str
    """Empty if it could not be reached."""
    line: str

    @property
    def may_be_a_wrong_request(self) -> bool:
        """As a 404 is, when the address was a guess."""
        return self.status.startswith("4") and self.status not in _NO_FAULT_OF_THE_REQUEST

    @property
    def clause(self) -> str:
        return f"{self.host} {f'answered with {self.status}' if self.status else 'could not be reached'}"


def is_remote(host: str) -> bool:
    """A name without a dot is that of a container beside the task's."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return "." in host and not host.endswith((".localhost", ".local", ".localdomain", ".internal"))
    return not (address.is_loopback or address.is_unspecified)


class Request(NamedTuple):
    """What is known of the command whose output is searched."""

    script: str = ""
    is_site: Callable[[str], bool] = is_remote
    """Whether a host is beyond the machine and in its reach. One that the suite shuts out has not failed."""


def _hosts_in(line: str) -> list[str]:
    return [host.lower() for host in _NAMED_HOST.findall(line) or _URL.findall(line)]


def asks_only_own_servers(output: str) -> bool:
    hosts = [
        host for line in output.splitlines() if _ANNOUNCES_A_REQUEST.search(line) for host in _hosts_in(line)
    ]
    return bool(hosts) and not any(map(is_remote, hosts))


def failures(lines: list[str], request: Request) -> Iterator[SiteFailure]:
    """Some tools leave the host out of their error. It is then the one of the latest request that the output
    announces, or else the only one that the script names."""
    named = {*_URL.findall(request.script.lower())}
    own = {host for text in (request.script, *lines) for host in _OWN_SERVER.findall(text)}
    latest = list(named) if len(named) == 1 and all(map(request.is_site, own)) else []
    for line in lines:
        if _ANNOUNCES_A_REQUEST.search(line):
            latest = _hosts_in(line) or latest
        status = _STATUS.search(line)
        if status or _UNREACHED.search(line):
            hosts = _hosts_in(line) or latest
            if hosts and all(map(request.is_site, [*hosts, *_OWN_SERVER.findall(line)])):
                yield SiteFailure(hosts[0], status[1] if status else "", line)
