"""The settings file that lies beside an unchanged dataset: waivers, exclusions and what the harness adds."""

import difflib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from auditor.errors import InputError
from auditor.model.suite import MachineSpec, Suite, Task
from auditor.suites.environment import why_unset
from auditor.suites.toml import SETTINGS_SUFFIX, mounts_of, read_tables, shared_of
from auditor.suites.toml_tables import DatasetTaskTable, SettingsFile

Names = Mapping[str, Sequence[str]]
"""For each task, the names by which a settings file may call it."""


def settings_path(dataset: Path) -> Path:
    whole = dataset.resolve()
    return whole.parent / f"{whole.name if whole.is_dir() else whole.stem}{SETTINGS_SUFFIX}"


class DatasetSettings:
    def __init__(self, path: Path, parsed: SettingsFile | None = None) -> None:
        self.path, self._parsed = path, parsed or SettingsFile(dataset=".")
        self._is_given = parsed is not None
        self.dataset = path.parent / self._parsed.dataset
        self.shares_state = bool(
            self._parsed.machine.mounts or any(shared.reset for shared in self._parsed.shared)
        )
        if self._is_given and not self.dataset.exists():
            raise InputError(
                f'{path}: dataset = "{self._parsed.dataset}", but {self.dataset} does not exist. '
                "The path is relative to this file."
            )
        if why := why_unset(self._parsed.machine.env):
            raise InputError(f"{path}, [machine]: {why}")

    @classmethod
    def beside(cls, dataset: Path) -> "DatasetSettings":
        path = settings_path(dataset)
        parsed = read_tables(path) if path.is_file() else None
        settings = cls(path, parsed if isinstance(parsed, SettingsFile) else None)
        if settings._is_given and settings.dataset.resolve() != dataset.resolve():
            raise InputError(
                f"{path} is named for {dataset}, but its `dataset` is {settings.dataset}. Rename it, "
                "or mend that key."
            )
        return settings

    def _tables(self, *names: str) -> list[DatasetTaskTable]:
        return [
            table
            for table in self._parsed.task
            if any(table.id == name or fnmatchcase(name, table.id) for name in names)
        ]

    def exclusion(self, *names: str) -> str | None:
        return next((table.exclude for table in self._tables(*names) if table.exclude), None)

    def exclusions(self, names: Names) -> dict[str, str]:
        """The reason for which each excluded task is left out.

        A table that names no task is refused here, since its waiver would silently be lost.
        """
        used = {table.id for own in names.values() for table in self._tables(*own)}
        for table in self._parsed.task:
            if table.id in used:
                continue
            near = difflib.get_close_matches(table.id, [name for own in names.values() for name in own], n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "Remove its [[task]] table."
            raise InputError(f"{self.path}: the dataset has no task {table.id!r}. {hint}")
        excluded = {task: reason for task, own in names.items() if (reason := self.exclusion(*own))}
        if len(excluded) == len(names) > 0:
            raise InputError(f"{self.path}: every task is excluded. Remove `exclude` from one.")
        return excluded

    def applied_to(self, suite: Suite, names: Names) -> Suite:
        if not self._is_given:
            return suite
        table = self._parsed.machine
        own = table.model_dump(include={"cpus", "memory", "network"}, exclude_none=True)
        if own and not suite.tasks[0].swebench:
            raise InputError(
                f"{self.path}, [machine]: a Harbor task sets its own `{min(own)}`, in its task.toml. "
                "Remove it here."
            )
        extra = MachineSpec(
            mounts=mounts_of(table.mounts, self.path), shared=shared_of(self._parsed.shared, self.path)
        )
        return suite.model_copy(
            update={
                "machines": tuple(self._machine(machine, extra) for machine in suite.machines),
                "tasks": tuple(self._task(task, names[task.id]) for task in suite.tasks),
                "notes": (*suite.notes, f"Its settings were read from {self.path.name}."),
            }
        )

    def _machine(self, spec: MachineSpec, extra: MachineSpec) -> MachineSpec:
        table = self._parsed.machine
        update = {
            "env": spec.env | table.env,
            "mounts": tuple({mount.target: mount for mount in (*spec.mounts, *extra.mounts)}.values()),
            "shared": extra.shared,
            "limits": spec.limits.model_copy(
                update=table.model_dump(include={"cpus", "memory"}, exclude_none=True)
            ),
            "network": table.network or spec.network,
            "harbor": spec.harbor
            and spec.harbor.model_copy(update={"extra_hosts": tuple(table.allowed_hosts)}),
        }
        return spec.model_copy(update=update).with_hosts(table.allowed_hosts)

    def _task(self, task: Task, names: Sequence[str]) -> Task:
        waivers, reward = dict(self._parsed.waive), self._parsed.reward
        for table in self._tables(*names):
            waivers, reward = waivers | table.waive, table.reward or reward
        return task.model_copy(update={"waivers": waivers, "reward_name": reward})
