"""Tell a secret that we were never given, by its shape or by where it stands in a URL or a command line."""

import re
from collections.abc import Iterator

from auditor.record.known_values import Span

MASK = "***"
SECRET_WORD = r"(?:key|token|secret|passw(?:or)?d|passphrase|pass|pwd|credentials?|auth)"
_PASSWORD_WORD = r"(?:passw(?:or)?d|passphrase|secret|(?:api|access|account|secret|private)[_-]?key)"

# Each syntax of a query, a connection string or JSON ends a bare value otherwise.
_PARAMETER_VALUES = (r"'([^']+)'", r'"([^"]+)"', r"\{([^}]+)\}", r"([^\s&;,]+)", r"([^;]+)", r"(\S+)")
_PASSWORD_PARTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A password may hold an @ or a / that nobody encoded, so it is read both to the first @ and the last.
        r"://[^\s/:@]*:([^\s@]+)@",
        r"://[^\s/:@]*:(\S+)@",
        # Go's user:password@tcp(host) has no scheme.
        r"^[\w.-]+:(?!/)(\S+)@(?!sha256:)",
        r"^(?:Bearer|Basic|Token) (\S+)$",
        *(rf'(?:{_PASSWORD_WORD}|\bpwd|[?&](?:token|key|sig))(?:=|": ?){end}' for end in _PARAMETER_VALUES),
    )
]
_POSSIBLE_PARTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # Oracle's user/password@host.
        r"(?:^|:thin:)[\w.-]+[:/](?!/)(\S+)@(?!sha256:)",
        # A token in place of the user, or in the path of a webhook. Short ones are ordinary names.
        r"://([^\s/:@]{12,})(?::\S*)?@",
        r"/(?=[a-z_-]*\d)([\w-]{20,})(?=[/?#]|$)",
        r"^(?:Bearer|Basic|Token) (\S+)",
        *(rf"(?:{SECRET_WORD}|\bsig|signature)\"?\s*[=:]\s*{value}" for value in _PARAMETER_VALUES),
    )
]

_USER = r"[\"']?[^\s:]*:"
_SECRET_OPTIONS = {
    # `mysql -p name` asks for the password, and opens the database `name`.
    r"(?:mysql|mariadb)(?:-?(?:admin|dump|import|check|show|slap|binlog|pump|sh))?|7z[ar]?|(?:un)?rar": " -p",
    # A later -p belongs to the command that sshpass starts.
    r"sshpass": r"^(?: -v| -P ?\S+)* -v?p ?",
    r"(?:redis|valkey|keydb)-(?:cli|benchmark)": r" -a ?",
    r"curl": rf" (?:-[a-zA-Z]{{0,6}}?[uUE] ?|--(?:proxy-)?user[ =]){_USER}| (?:-b|--cookie|--oauth2-bearer) ",
    r"https?|xh|ab|etcdctl|ttyd": rf" (?:-[aAc] ?|--user[ =]){_USER}(?!//)",
    r"mongo(?:sh|dump|restore|export|import|stat|top)?|cqlsh|cypher-shell|rabbitmqadmin|beeline": r" -p ?",
    r"(?:docker|podman|buildah|skopeo|registry|oras|az|oc|cf) login|twine|x?freerdp|rdesktop": r" -p ?",
    r"sqlcmd|bcp|[it]sql|(?:un)?zip|mosquitto_(?:pub|sub|rr)|ipmitool": r" -P ?",
    r"ldap(?:search|add|modify|delete|whoami|passwd|compare)": r" -x?w ?",
    r"smbclient|rpcclient|lftp": r" (?:-[Uu] ?|--user[ =])[^\s%,]*[%,]",
    r"snmp(?:bulk)?(?:get|walk|set)": r" -[cAX] ?",
    r"ssh-keygen": r" -[NP] ",
    r"openssl": r" -[kK] ",
    r"sqlplus": r" \w+/",
}
"""By program: what stands before a secret. The same letters mean a port or a path to other programs."""

# Neither another option nor the ports of `docker run --name mysql -p3306:3306`.
_VALUE = r"""(?!(?<= )-|[\d.]+:[\d:]+(?!\S))(?:'[^']*'|"[^"]*"|\S)+"""
_RULES = [
    (re.compile(rf"(?<![\w.-])(?:{program})(?= )"), re.compile(rf"(?:{option})({_VALUE})"))
    for program, option in _SECRET_OPTIONS.items()
]
_END_OF_COMMAND = re.compile(r";\s|\s(?:&&?|\|\|?)\s|\n|\Z")
# For any other program, -pVALUE counts unless it reads as a word (-print), a port, a path or a setting.
_ATTACHED_PASSWORD = re.compile(
    r"(?<!\S)-p(?![a-z_.:-]+(?!\S)|[\d.:,-]+(?:/\w+)?(?!\S)|[./~]|[a-z_-]*=)(\S{6,})",
)

# In each of these patterns, the only group is the secret.
_WORD_OR_QUOTED = r"""((?:'[^'\n]*'|"[^"\n]*"|\S)+)"""
_PREFIX = r"(?:[spr]k|gh[pousr]|github_pat|hf|npm|glpat|gsk|xai|xox[a-z])[-_]"
_SURE = [
    re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,500})(?=@)"),
    re.compile(r"%3A%2F%2F[\w.~-]{0,200}%3A((?:(?!%2F)[\w.~%+-]){1,500})(?=%40)", re.IGNORECASE),
    re.compile(rf"--[\w-]{{0,40}}(?:{_PASSWORD_WORD}|token)(?:=| (?!-)){_WORD_OR_QUOTED}", re.IGNORECASE),
    re.compile(rf"""{_PASSWORD_WORD}(?:=["']?|["']: ?["'])([^\s"'&;,\]]{{6,}})""", re.IGNORECASE),
    # A tokenizer's tests have ids such as pad_token=eos_token.
    re.compile(r"""token(?:=["']?|["']: ?["'])(?=[a-z_-]{0,200}\d)([^\s"'&;,\]]{8,})""", re.IGNORECASE),
    re.compile(r"(?:Bearer|Authorization: ?(?:Token|Basic|ApiKey)) (?=[A-Za-z]{0,200}\d)([\w.~+/=-]{12,})"),
    re.compile(
        # A task may be called hf-model-inference-server, so there must be a long run that is no word.
        rf"(?<![A-Za-z0-9])({_PREFIX}(?=[\w-]{{0,80}}?(?=[a-z]{{0,40}}[A-Z\d])[A-Za-z\d]{{16}})[\w-]{{16,}}"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    ),
]
_LIKELY_TOKEN = re.compile(
    rf"(?<![A-Za-z0-9])({_PREFIX}[\w-]{{16,}}|xox[a-z]-[\w-]{{10,}}"
    r"|(?=[A-Za-z0-9]{0,200}[a-z])(?=[A-Za-z0-9]{0,200}[A-Z])(?=[A-Za-z]{0,200}\d)[A-Za-z0-9]{32,})"
)
_LIKELY = [
    _LIKELY_TOKEN,
    re.compile(r"\b([0-9a-fA-F]{32,})\b"),
    re.compile(
        rf"(?:--[\w-]{{0,40}}{SECRET_WORD}(?:=| (?!-))|(?<!\S)-(?:store|key)?pass(?:w(?:or)?d)? (?!-))"
        + _WORD_OR_QUOTED,
        re.IGNORECASE,
    ),
    re.compile(
        rf"(?:{SECRET_WORD}[\"']?(?:=|: ?)[\"']?(?:Bearer )?"
        r"|Authorization: ?(?:Token|Basic|ApiKey) |Bearer |Basic (?=\S{12}))([^\s\"'&]+)",
        re.IGNORECASE,
    ),
]


def password_of(secret: str) -> set[str]:
    """Of user:password. An image and its tag look the same, so this is for a value known to be secret."""
    return set(re.findall(r"^[\w.@-]+:(?!//|\d+$)(\S+)$", secret))


def passwords_inside(value: str) -> set[str]:
    """Those of a URL or a connection string, which a task may take out and use alone."""
    return {part for pattern in _PASSWORD_PARTS for part in pattern.findall(value)}


def secret_parts(value: str) -> set[str]:
    """The same, and every other part that might be a password or a token."""
    return passwords_inside(value) | {part for pattern in _POSSIBLE_PARTS for part in pattern.findall(value)}


def sure_secrets(text: str) -> Iterator[Span]:
    """Those that no digest, task id or sentence is mistaken for, so that they can be masked in any text."""
    for pattern in (*_SURE, _ATTACHED_PASSWORD):
        yield from (match.span(1) for match in pattern.finditer(text))
    if " " in text:
        yield from _secret_options(text)


def likely_tokens(text: str) -> Iterator[Span]:
    """For a name that a task made, where masking too much costs little."""
    return (match.span(1) for match in _LIKELY_TOKEN.finditer(text))


def likely_secrets(text: str) -> Iterator[Span]:
    """The same for a task's output or command line."""
    for pattern in _LIKELY:
        yield from (match.span(1) for match in pattern.finditer(text))


def _secret_options(text: str) -> Iterator[Span]:
    """The values of the short options that hold a secret, in every command of a text."""
    for program, option in _RULES:
        end = 0
        while found := program.search(text, end):
            start, ending = found.end(), _END_OF_COMMAND.search(text, found.end())
            assert ending is not None
            end = ending.start()
            for match in option.finditer(text[start:end]):
                yield start + match.start(1), start + match.end(1)
