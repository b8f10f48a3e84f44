"""What a call does with the paths that it names, as far as its text tells."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from auditor.model.replays import RecordedCall

Role = Literal["read", "listed", "written", "named"]
"""`named`: it is given to a program that we do not know, which may do anything with it."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TAKES_A_PATTERN = _words("grep egrep fgrep zgrep rg sed awk jq")
PRINTS_FILES = _TAKES_A_PATTERN | _words(
    "cat tac nl head tail less more strings xxd od hexdump base64 zcat cut sort uniq diff cmp wc md5sum "
    "sha1sum sha256sum"
)
LISTS_FILES = _words("ls find tree stat file du test [ [[ cd pushd readlink realpath which type for")
SHOWS_THE_MOMENT = _words(
    "ps pgrep top jobs df free uptime w who env printenv mount netstat ss lsof ip ifconfig uname hostname "
    "history lscpu nproc tty"
)
"""What these print is about one machine at one time, so it differs in every replay."""
SAYS_NOTHING_NEW = _words("echo printf true false : cd test [ [[ for done fi clear sleep pwd tr xargs")
_ONLY_LOOKS = PRINTS_FILES | LISTS_FILES | SHOWS_THE_MOMENT | SAYS_NOTHING_NEW | _words("date id whoami")
_COPIES = _words("cp mv install rsync")
_RUNS_A_FILE = re.compile(r"source|\.|(?:ba)?sh|python[\d.]*|node|perl|ruby|unzip")
_WRITES = _words("tee touch mkdir rm rmdir chmod chown ln truncate")
_FETCHES = _words("curl wget")
_STARTS_SERVICES = _words("service systemctl tmux")
_LEADS_IN = re.compile(
    r"sudo|time|nohup|command|exec|if|then|else|elif|do|while|until|[!{}]|\w+=.*", re.DOTALL
)
_HERE_DOCUMENT = re.compile(
    r"""<<-? *\\?(['"]?)(\w+)\1([^\n]*)\n(?:.*?\n)??\t*\2$""", re.DOTALL | re.MULTILINE
)
_STREAM = re.compile(r"(?<!\S)\d(?=[<>])|(?<=\s)#[^\n'\"]*$|\A#.*|\\\n", re.MULTILINE)
_OPERATORS = "();<>|&\n`"


class Uses(NamedTuple):
    paths: list[tuple[Role, str]]
    """In order. A path is relative where the call does not say in which folder it is."""
    programs: set[str]
    only_looks: bool
    leaves_work: bool = False
    """It starts something that runs on after it."""
    hides_errors: bool = False
    """A program in it could fail without a word."""
    folder: str = ""
    """In which it ends, if it says."""

    def having(self, *roles: Role) -> list[str]:
        return [path for role, path in self.paths if role in roles]


def uses_of(call: RecordedCall) -> Uses:
    if call.kind == "read":
        return Uses([("read", posixpath.normpath(call.path))], {"cat"}, only_looks=True)
    if call.kind == "unplayable":
        return Uses([], {call.tool}, only_looks=False)
    if call.kind == "edit":
        return Uses([("written", posixpath.normpath(path)) for path in call.path.splitlines()], set(), False)
    lexer = shlex.shlex(
        _STREAM.sub("", _HERE_DOCUMENT.sub(r"\3", call.text)), posix=True, punctuation_chars=_OPERATORS
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # the shell takes more than shlex does
        return Uses([], {"sh"}, only_looks=False, leaves_work=call.is_timed)
    paths: list[tuple[Role, str]] = []
    programs, folder, hides_errors = set[str](), call.path, False
    for words, redirections in _simple_commands(tokens):
        used = [*_operands(words), *redirections]
        paths += [(role, _within(folder, path)) for role, path in used if path != "/dev/null"]
        if not words:
            continue
        programs.add(program := posixpath.basename(words[0]))
        is_redirected = any(role == "written" for role, _ in redirections)
        hides_errors |= program in _FETCHES or (is_redirected and program not in _ONLY_LOOKS | _WRITES)
        if program == "cd":
            folder = "" if words[-1] == "-" else _within(folder, words[-1] if words[1:] else "~")
    only_looks = programs <= _ONLY_LOOKS and all(role != "written" for role, _ in paths)
    has_job = any(token.strip("()\n") == "&" for token in tokens)
    leaves_work = call.is_timed or has_job or not programs.isdisjoint(_STARTS_SERVICES)
    return Uses(
        paths, programs, only_looks, leaves_work, hides_errors, call.path if "(" in tokens else folder
    )


def _within(folder: str, path: str) -> str:
    path = re.sub(r"^\$(?:HOME\b|\{HOME\})", "~", path)
    return posixpath.normpath(path if path.startswith(("~", "$")) else posixpath.join(folder, path))


def _simple_commands(tokens: list[str]) -> Iterator[tuple[list[str], list[tuple[Role, str]]]]:
    words: list[str] = []
    redirections: list[tuple[Role, str]] = []
    operator = ""
    for token in [*tokens, ";"]:
        if token and not token.strip(_OPERATORS):
            operator = token if token.endswith((">", "<", ">&", ">|")) else ""
            if not operator:
                yield words, redirections
                words, redirections = [], []
        elif operator:
            if operator == "<" or operator.endswith((">", ">|")):
                redirections.append(("read" if operator == "<" else "written", token))
            operator = ""
        elif words or not _LEADS_IN.fullmatch(token):
            words.append(token)


def _operands(words: list[str]) -> list[tuple[Role, str]]:
    if not words:
        return []
    program = posixpath.basename(words[0])
    options = [word for word in words[1:] if word.startswith("-")]
    operands = [word for word in words[1:] if word and not word.startswith("-") and not word.isdigit()]
    role: Role = "named"
    if program in _COPIES:
        return [("written" if path is operands[-1] else "read", path) for path in operands]
    if _RUNS_A_FILE.fullmatch(program) and not {"-c", "-m", "-e"}.intersection(options):
        return [("read" if path is operands[0] else "named", path) for path in operands]
    if program in _WRITES or (program == "sed" and any(option.startswith("-i") for option in options)):
        role = "written"
    elif program in PRINTS_FILES:
        role, operands = "read", operands[program in _TAKES_A_PATTERN :]
    elif program in LISTS_FILES:
        role = "listed"
    elif program in _ONLY_LOOKS:
        return []
    run: list[tuple[Role, str]] = [("read", words[0])] if "/" in words[0] and role == "named" else []
    return [*run, *((role, path) for path in operands)]
