"""Fill ${NAME} and ${NAME:-default} from the host, the only way that its environment gets into a machine."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial

from auditor.errors import InputError
from auditor.model.suite import Suite

_TEMPLATE = re.compile(r"\$(\$)(?=\{)|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def literal(value: str) -> str:
    """A value that `fill` leaves as it is."""
    return value.replace("${", "$${")


def fill(env: Mapping[str, str]) -> dict[str, str]:
    def substitute(name: str, match: re.Match[str]) -> str:
        value = match[1] or os.environ.get(match[2], match[3])
        if value is None:
            raise InputError(
                f"`{name}` in env needs ${{{match[2]}}}, which is not set. "
                f"Export it, or give a default: ${{{match[2]}:-value}}."
            )
        return value

    return {name: _TEMPLATE.sub(partial(substitute, name), value) for name, value in env.items()}


def with_defaults(value: str) -> str:
    """Fill the value as if no variable were set. A variable without a default becomes empty."""
    return _TEMPLATE.sub(lambda match: match[1] or match[3] or "", value)


def tables(suite: Suite) -> Iterator[Mapping[str, str]]:
    yield from (machine.env for machine in suite.machines)
    for task in suite.tasks:
        yield from (task.env, task.setup.env, task.solution.env, task.test.env)


def why_unset(*envs: Mapping[str, str]) -> str | None:
    try:
        for env in envs:
            fill(env)
    except InputError as error:
        return str(error)
    return None


def refuse_unset(suite: Suite) -> None:
    for task in suite.tasks:
        machine = suite.machines[task.machine]
        for env in (machine.env, task.env, task.setup.env, task.solution.env, task.test.env):
            if why := why_unset(env):
                is_shared = env is machine.env and len(suite.machines) == 1
                raise InputError(f"{suite.path}{'' if is_shared else f', task {task.id!r}'}: {why}")


def names_in(*envs: Mapping[str, str]) -> set[str]:
    """The host's variables that these tables ask for, whether or not they are set."""
    matches = (match for env in envs for value in env.values() for match in _TEMPLATE.finditer(value))
    return {match[2] for match in matches if match[2]}
