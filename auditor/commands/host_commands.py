"""The commands that a suite runs on this host, where they can reach the user's own data."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from auditor.machines.choice import kind_of
from auditor.model.options import Options
from auditor.model.suite import MachineSpec, Suite
from auditor.record.masking import Masker


class HostScript(NamedTuple):
    purpose: str
    folder: str
    text: str


def host_scripts(suite: Suite, options: Options) -> list[HostScript]:
    scripts = (script for spec in suite.machines for script in _scripts_of(spec, options))
    return list(dict.fromkeys(scripts))


def _scripts_of(spec: MachineSpec, options: Options) -> Iterator[HostScript]:
    if spec.harbor:
        yield HostScript("Harbor", spec.harbor.folder, shlex.join(["harbor", "run", *spec.harbor.arguments]))
    if spec.harness and spec.is_host:
        yield HostScript("the harness", spec.harness.folder, spec.harness.run)
        if spec.harness.idle:
            yield HostScript("the harness with an idle agent", spec.harness.folder, spec.harness.idle)
    if spec.sandbox and kind_of(options.machine, spec) == "command":
        for key in ("create", "exec", "destroy"):
            yield HostScript(f"the sandbox's `{key}`", spec.sandbox.folder, getattr(spec.sandbox, key))
    for block in spec.shared:
        if block.reset:
            purpose = f"the reset of {block.name}, before each lane and at the end"
            yield HostScript(purpose, block.folder, block.reset)
            if block.dump:
                yield HostScript(f"the dump of {block.name}", block.folder, block.dump)


def describe_host_scripts(suite: Suite, options: Options) -> Iterator[str]:
    """A reset destroys data, so the user should be able to see each command before it runs."""
    masker = Masker.for_suite(suite)
    for script in host_scripts(suite, options):
        yield f"On this host, in {script.folder}, {script.purpose}:"
        for line in masker.text(script.text).strip().splitlines():
            yield f"  {line}"
