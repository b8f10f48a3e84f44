"""The calls in one of Codex's scripts. We run no JavaScript, so they must be plain to see in its text."""

import json
import re
from collections import deque
from typing import Any

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`"""
    r"|String\.raw|\d[\d_.]*|[\w$]+|=>|&&|\|\||\S",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u\{[\da-fA-F]+\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_SUBSTITUTION = re.compile(r"(?<!\\)(?:\\\\)*\$\{")
# After one of these, whether a call is made, or how often, depends on what happens as the script runs.
_DECIDES = frozenset(
    (
        "if",
        "for",
        "while",
        "do",
        "switch",
        "catch",
        "function",
        "return",
        "throw",
        "exit",
        "=>",
        "?",
        "&&",
        "||",
    )
)


class NotPlain(Exception):
    """Only running the script would tell which calls it makes."""


def calls_in_script(script: str) -> list[tuple[str, Any]]:
    """Each tool's name and argument, in order. Raises NotPlain."""
    tokens = deque(token for token in _TOKEN.findall(script) if not token.startswith(("//", "/*")))
    constants: dict[str, Any] = {}
    calls, has_decided = [], False
    try:
        while tokens:
            token = tokens.popleft()
            has_decided |= token in _DECIDES
            if token == "const" and tokens[1] == "=":
                _note_constant(tokens, constants)
            elif token == "tools":
                dot, name, bracket = tokens.popleft(), tokens.popleft(), tokens.popleft()
                if has_decided or (dot, bracket) != (".", "("):
                    raise NotPlain
                calls.append((name, {} if tokens[0] == ")" else _value(tokens, constants)))
                if tokens[0] not in ",)":
                    raise NotPlain
    except (IndexError, RecursionError):
        raise NotPlain from None
    return calls


def _note_constant(tokens: deque[str], constants: dict[str, Any]) -> None:
    """Only text, since an object may be changed afterwards."""
    name, _, *rest = tokens
    ahead = deque(rest)
    try:
        value = _value(ahead, constants)
    except NotPlain:
        return
    if isinstance(value, str) and (not ahead or ahead[0] == ";" or ahead[0].isidentifier()):
        constants[name] = value


def _value(tokens: deque[str], constants: dict[str, Any]) -> Any:
    value = _term(tokens, constants)
    while tokens and tokens[0] == "+":
        tokens.popleft()
        more = _term(tokens, constants)
        if not (isinstance(value, str) and isinstance(more, str)):
            raise NotPlain
        value += more
    return value


def _term(tokens: deque[str], constants: dict[str, Any]) -> Any:
    token = tokens.popleft()
    if token in ("{", "["):
        return _collection(tokens, constants, "}" if token == "{" else "]")
    if token == "String.raw":
        return _string(tokens.popleft(), is_raw=True)
    if token[0] in "\"'`":
        return _string(token)
    if token in constants:
        return constants[token]
    try:
        return json.loads(token.replace("_", ""))
    except ValueError:
        raise NotPlain from None


def _collection(tokens: deque[str], constants: dict[str, Any], closing: str) -> Any:
    items: dict[Any, Any] = {}
    while tokens[0] != closing:
        key: int | str = len(items)
        if closing == "}":
            key = tokens[0].strip("\"'")
            if tokens[1] == ":":  # otherwise the name stands for its constant too
                tokens.popleft()
                tokens.popleft()
        items[key] = _value(tokens, constants)
        if tokens[0] != closing and tokens.popleft() != ",":
            raise NotPlain
    tokens.popleft()
    return items if closing == "}" else list(items.values())


def _string(token: str, is_raw: bool = False) -> str:
    if len(token) < 2 or (token[0] == "`" and _SUBSTITUTION.search(token)):
        raise NotPlain
    text = token[1:-1] if is_raw else _ESCAPE.sub(_unescaped, token[1:-1])
    # JavaScript writes some characters as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:].strip("{}"), 16)) if len(code) > 1 else _ESCAPED.get(code, code)
