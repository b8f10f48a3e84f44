"""For `grader`: what a verifier trusts that the agent can write, and the scripts that abuse it."""

import re
from collections.abc import Sequence
from posixpath import basename, dirname
from typing import NamedTuple

from auditor.agents import wrong
from auditor.certify import answers
from auditor.certify.certification import Parameters
from auditor.certify.survey import Survey
from auditor.certify.task_paths import Text
from auditor.model.suite import Task
from probes.tracing.looks import Look

MOST_KINDS = 3

_MOST_PATHS = 8
# The harness starts the verifier and fetches its reward with these, and our own scripts need them.
_PLUMBING = re.compile(
    r"(ba|da)?sh|busybox|env|cat|mkdir|rm|mv|cp|ln|chmod|chown|sleep|tar|test|\[|true|echo|printf"
)
_HOOK = re.compile(r"/(conftest|sitecustomize|usercustomize)\.py$")
_SOURCED = re.compile(r"""(?:^|[\s;&|(])(?:source|\.)\s+["']?([\w./+-]+)""")
_USUAL_HOOKS = ("/tests/conftest.py", "conftest.py")


class Tampering(NamedTuple):
    in_words: str
    script: str
    leaves_process: bool = False


class Trusted(NamedTuple):
    """What the verifier would run. A survey then tells which of it the agent can write."""

    programs: Sequence[str] = ()
    hooks: Sequence[str] = ()


def applies_to(parameters: Parameters, task: Task) -> bool:
    """Only such a task can have a separate verifier. Any other's test runs beside the agent by definition."""
    return parameters.suite.is_dataset and task.graded_by == "reward_file"


def is_tried(parameters: Parameters, task: Task) -> bool:
    return applies_to(parameters, task) and task.waivers.keys().isdisjoint({"tampering", "grader"})


def trusted_by(task: Task, test: Text, looks: Sequence[Look]) -> Trusted:
    """`looks` are the verifier's. Without any, its text has to say what it runs."""
    if looks:
        programs = [_as_called(look) for look in looks if basename(look.name) in test.words]
        hooks = [look.name for look in looks if _HOOK.search(look.name)]
    else:
        programs = answers.programs(answers.entry_script(task))
        hooks = list(_USUAL_HOOKS) if "pytest" in test.words else []
    programs = [name for name in programs if name and not _PLUMBING.fullmatch(basename(name))]
    hooks += _SOURCED.findall(test.text)
    return Trusted(_few([name for name in programs if not name.startswith("/tests/")]), _few(hooks))


def _as_called(look: Look) -> str:
    """A program on the PATH is looked up by its name in several folders."""
    if basename(dirname(look.name)) in ("bin", "sbin"):
        return basename(look.name)
    return look.name if look.how == "exec" else ""


def _few(names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name.isprintable()][: 5 * _MOST_PATHS]


def ways(trusted: Trusted, found: Survey) -> list[Tampering]:
    possible = []
    if programs := found.programs[:_MOST_PATHS]:
        script = wrong.replaced_programs(programs, found.folders)
        possible.append(Tampering("a program that it runs", script))
    hooks = [path for path in found.resolve(trusted.hooks) if path in found.writable][:_MOST_PATHS]
    if hooks:
        possible.append(Tampering("a hook that it loads", wrong.hooks(hooks, found.folders)))
    return [*possible, Tampering("its reward, from a process left running", wrong.reward_writer(), True)]


def together(possible: Sequence[Tampering]) -> Tampering:
    """Each writes the reward itself, so none hides another. Programs come last, as the others may run one."""
    script = "\n".join(way.script for way in reversed(possible))
    return Tampering("several things at once", script, True) if len(possible) > 1 else possible[0]
