"""Where secrets stand: inside a URL or a connection string, and on the command lines of common clients."""

import re
from urllib.parse import quote, unquote, unquote_plus

MASK = "***"
SECRET_WORD = r"(?:key|token|secret|passw(?:or)?d|passphrase|pass|pwd|credentials?|auth)"

_PARTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A password may hold an @ or a / that nobody encoded, so it is read both to the first @ and the last.
        r"://[^\s/:@]*:([^\s@]+)@",
        r"://[^\s/:@]*:(\S+)@",
        # Without a scheme: Go's user:password@tcp(host), and Oracle's user/password@host.
        r"(?:^|:thin:)[\w.-]+[:/](?!/)(\S+)@(?!sha256:)",
        # A token in place of the user, or in the path of a webhook. Short ones are ordinary names.
        r"://([^\s/:@]{12,})(?::\S*)?@",
        r"/(?=[a-z_-]*\d)([\w-]{20,})(?=[/?#]|$)",
        r"^(?:Bearer|Basic|Token) (\S+)",
        # A parameter of a query, of a connection string or of JSON. Each syntax ends a bare value otherwise.
        *(
            rf"(?:{SECRET_WORD}|\bsig|signature)\"?\s*[=:]\s*{value}"
            for value in (r"'([^']+)'", r'"([^"]+)"', r"\{([^}]+)\}", r"([^\s&;,]+)", r"([^;]+)", r"(\S+)")
        ),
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
    (re.compile(rf"(?<![\w.-])(?:{program})(?= )"), re.compile(rf"({option}){_VALUE}"))
    for program, option in _SECRET_OPTIONS.items()
]
_END_OF_COMMAND = re.compile(r"(;\s|\s(?:&&?|\|\|?)\s|\n)")
# For any other program, -pVALUE counts unless it reads as a word (-print), a port, a path or a setting.
_ATTACHED_PASSWORD = re.compile(
    r"(?<!\S)-p(?![a-z_.:-]+(?!\S)|[\d.:,-]+(?:/\w+)?(?!\S)|[./~]|[a-z_-]*=)\S{6,}",
)


def password_of(secret: str) -> set[str]:
    """Of user:password. An image and its tag look the same, so this is for a value known to be secret."""
    return set(re.findall(r"^[\w.@-]+:(?!//|\d+$)(\S+)$", secret))


def secret_parts(value: str) -> set[str]:
    """The passwords and tokens inside a value, which a task may take out and use alone."""
    return {part for pattern in _PARTS for part in pattern.findall(value)}


def spellings(secret: str) -> set[str]:
    """As it is, percent-decoded and percent-encoded."""
    return {secret, unquote(secret), unquote_plus(secret), quote(secret, safe="", errors="surrogateescape")}


def mask_options(text: str) -> str:
    """Masks the values of the short options that hold a secret, in every command of a text."""
    rules = [rule for rule in _RULES if rule[0].search(text)]
    commands = _END_OF_COMMAND.split(text) if rules else [text]
    for program, option in rules:
        for number, command in enumerate(commands):
            if found := program.search(command):
                commands[number] = command[: found.end()] + option.sub(rf"\1{MASK}", command[found.end() :])
    return _ATTACHED_PASSWORD.sub(f"-p{MASK}", "".join(commands))
