"""The variables of this process as they are now: which of them change, and how to put each back.

A variable is named by its shortest way from a module or from the harness, up to the first container:
`shop.data.ORDERS` stands for all that lies within that dictionary.
"""

from __future__ import annotations

import gc
import os
import sys
import typing
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any
from zlib import crc32

Undo = typing.Callable[[], object]  # the one of collections.abc takes arguments only since Python 3.9

_PROJECT = os.getcwd() + os.sep
_OURS = ("_pytest", "pytest", "pluggy", "audit_", "__main__", "coverage")
_SCALARS = frozenset((type(None), bool, int, float, complex, str, bytes, type(len), type(str.join)))
_SEQUENCES = (list, set, deque, bytearray)
_CACHED_FUNCTION = type(lru_cache(None)(len))
_WRAPPERS = (tuple, frozenset, MethodType, staticmethod, classmethod, partial)
_NOT_STATE = ("__warningregistry__", "__builtins__", "__slotnames__", "pytestmark", "tearDown_exceptions")
_CHANGED_BY_ANY_TEST = ("sys.last_", "$PYTEST_CURRENT_TEST")
_CONTAINERS, _CONTAINERS_IF_THOROUGH, _LARGEST_ARRAY = 4_000, 1_000_000, 1 << 24
_ABSENT = object()


class Memory:
    def __init__(self, harness: Mapping[str, object], is_thorough: bool) -> None:
        """It holds on to all that it follows. Unless it is thorough, it leaves out the modules that the
        project does not import itself, since a fork has to copy each page that a comparison touches."""
        most = _CONTAINERS_IF_THOROUGH if is_thorough else _CONTAINERS
        self._namespaces: list[tuple[str, Any, dict[Any, Any], Any]] = []
        self._containers: list[tuple[str, Any, Any, Any]] = []
        self._others: list[tuple[str, Callable[[], Any], Any, Undo]] = []
        self._modules, self._environment = dict(sys.modules), dict(os.environb)
        self._seen = {id(sys.modules), id(os.environ), id(os.environb), id(sys.path_importer_cache)}
        self._seen.add(id(getattr(os.environ, "_data", None)))
        self._private = "__"
        self._queue: deque[tuple[str, Any, bool]] = deque()
        self._watch("the working folder", _working_folder, os.chdir)
        modules = [
            (name, module)
            for name, module in self._modules.items()
            if type(module) is ModuleType and not name.startswith(_OURS)
        ]
        self._seen.update(id(vars(module)) for _, module in modules)
        own = {name: module for name, module in modules if _is_own(module)}
        used = {"builtins", "sys"}.union(*map(_imported_by, own.values()))
        others = [entry for entry in modules if entry[0] not in own and (is_thorough or entry[0] in used)]
        self._libraries = tuple({f"{name.partition('.')[0]}." for name, _ in others})
        self._walk(own.items(), most // 2)
        self._walk(harness.items(), most // 4)
        self._private = "__" if is_thorough else "_"  # a library's private containers are mostly caches
        self._walk(others, most // 4 if is_thorough else most // 20)

    def _walk(self, roots: Iterable[tuple[str, Any]], most: int) -> None:
        """Breadth first. Modules come in the order of their import, so a value is named where it is made."""
        for name, root in roots:
            if type(root) is ModuleType:
                self._add_namespace(name, root, vars(root), True)
            else:
                self._queue.append((name, root, True))
        while self._queue and most:
            name, value, is_named = self._queue.popleft()
            if id(value) not in self._seen:
                self._seen.add(id(value))
                most -= 1
                with suppress(Exception):  # an object may refuse to be looked into
                    self._add(name, value, is_named)
        self._queue.clear()

    def _add(self, name: str, value: Any, is_named: bool) -> None:
        kind = type(value)
        held: list[Any] = []
        if str(kind.__module__).startswith(_OURS):
            return
        if issubclass(kind, dict):
            self._containers.append((name, dict, value, dict.copy(value)))
            held += dict.values(value)
        for base in _SEQUENCES:
            if issubclass(kind, base):
                copy = base(base.__iter__(value))
                self._containers.append((name, base, value, copy))
                held += copy
        if kind is FunctionType:
            held += value.__defaults__ or ()
            for cell in value.__closure__ or ():
                self._watch(
                    name, partial(getattr, cell, "cell_contents"), partial(setattr, cell, "cell_contents")
                )
                held.append(cell.cell_contents)
        elif kind is _CACHED_FUNCTION:
            self._watch(name, lambda: value.cache_info().currsize, lambda _: value.cache_clear())
            held += gc.get_referents(value)
        elif issubclass(kind, _WRAPPERS):
            held += gc.get_referents(value)
        elif kind.__name__ == "ndarray" and value.nbytes <= _LARGEST_ARRAY:
            self._others.append(
                (name, value.tobytes, value.tobytes(), partial(value.__setitem__, ..., value.copy()))
            )
        self._queue.extend((name, item, False) for item in held if _may_hold_state(item, None))
        self._add_attributes(name, value, is_named)

    def _add_attributes(self, name: str, value: Any, is_named: bool) -> None:
        is_class = issubclass(type(value), type)
        for base in () if is_class else type(value).__mro__:
            for key, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if type(slot) is MemberDescriptorType:
                    with suppress(AttributeError):
                        own = f"{name}.{key}" if is_named else name
                        self._watch(own, partial(slot.__get__, value), partial(slot.__set__, value))
                        self._queue.append((own, slot.__get__(value), is_named))
        namespace = (type if is_class else object).__getattribute__(value, "__dict__")
        self._add_namespace(name, value, namespace, is_named)

    def _add_namespace(self, name: str, owner: Any, namespace: Any, is_named: bool) -> None:
        copy = namespace.copy()
        if is_named:
            self._namespaces.append((name, namespace, copy, owner))
        elif type(namespace) is dict:
            self._containers.append((name, dict, namespace, copy))
        home = name if type(owner) is ModuleType else None
        self._queue.extend(
            (f"{name}.{key}" if is_named else name, value, is_named)
            for key, value in copy.items()
            if type(value) not in _SCALARS
            and not str(key).startswith(self._private)
            and _may_hold_state(value, home)
        )

    def _watch(self, name: str, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        value = read()
        self._others.append((name, read, value, partial(write, value)))

    def changes(self) -> dict[str, list[Undo]]:
        """By the name of each variable that has changed: what puts it back. Those of libraries come last."""
        found: dict[str, list[Undo]] = defaultdict(list)
        for name, _, undo in self._each_change():
            if not name.startswith(_CHANGED_BY_ANY_TEST):
                found[name].append(undo)
        return dict(sorted(found.items(), key=lambda change: change[0].startswith(self._libraries)))

    def settings(self) -> list[str]:
        """Each changed variable's name and, if it was given a new value, a tab and a mark of that."""
        changes = (change for change in self._each_change() if not change[0].startswith(_CHANGED_BY_ANY_TEST))
        return list(
            dict.fromkeys(name if now is _ABSENT else f"{name}\t{_mark(now)}" for name, now, _ in changes)
        )

    def losses(self) -> set[str]:
        """The changed variables, without the containers that were only added to."""
        changes = self._each_change(counts_additions=False)
        return {name for name, _, _ in changes if not name.startswith(_CHANGED_BY_ANY_TEST)}

    def _each_change(self, counts_additions: bool = True) -> Iterator[tuple[str, Any, Undo]]:
        """With the new value, where one took the place of the old."""
        for name, namespace, copy, owner in self._namespaces:
            for key in _changed_keys(namespace, copy):
                now, before = namespace.get(key, _ABSENT), copy.get(key, _ABSENT)
                is_import = before is _ABSENT and type(now) is ModuleType
                if not is_import and key not in _NOT_STATE:
                    yield f"{name}.{key}", now, partial(_set_attribute, owner, namespace, key, before)
        for name, base, value, copy in self._containers:
            if not _is_same(value, copy, base.__eq__ if counts_additions else partial(_holds_all, base)):
                yield name, _ABSENT, partial(_refill, base, value, copy)
        for name, read, value, undo in self._others:
            with suppress(AttributeError, ValueError):  # the slot or the cell is empty now
                if not _is_same([read()], [value]):
                    yield name, _ABSENT, undo
        for key in _changed_keys(dict(os.environb), self._environment):
            undo = partial(_set_item, os.environb, key, self._environment.get(key, _ABSENT))
            yield f"${os.fsdecode(key)}", os.environb.get(key), undo
        for key in _changed_keys(sys.modules, self._modules):
            # Few of another package's modules survive a second import, so a new one is left where it is.
            if key in self._modules or _is_own(sys.modules[key]):
                undo = partial(_set_item, sys.modules, key, self._modules.get(key, _ABSENT))
                yield f"sys.modules[{key!r}]", _ABSENT, undo


def _mark(value: Any) -> int:
    """The same in every process, and no secret. Objects of one class count as one value."""
    kind = type(value)
    if kind in _SCALARS or kind is FunctionType or issubclass(kind, (type, Enum)):
        return crc32(ascii(getattr(value, "__qualname__", value)).encode()) & 0xFFFF
    return crc32(ascii(kind.__qualname__).encode()) & 0xFFFF


def _is_own(module: Any) -> bool:
    path = str(vars(module).get("__file__")) if type(module) is ModuleType else ""
    return path.startswith(_PROJECT) and "/site-packages/" not in path


def _imported_by(module: ModuleType) -> set[str]:
    return {str(vars(value).get("__name__")) for value in vars(module).values() if type(value) is ModuleType}


def _may_hold_state(value: Any, home: str | None) -> bool:
    """Within a module, a class or a function that it only imported is left to the module that made it."""
    kind = type(value)
    if kind is FunctionType or issubclass(kind, type):
        return home is None or getattr(value, "__module__", None) == home
    return kind not in _SCALARS and not issubclass(kind, ModuleType)


def _working_folder() -> str | None:
    with suppress(OSError):
        return os.getcwd()
    return None


def _is_same(now: Any, before: Any, equals: Callable[[Any, Any], object] = lambda a, b: a == b) -> bool:
    """Containers compare their items by identity first, so the project's code runs only where one differs."""
    try:
        return equals(now, before) is True
    except Exception:
        return False


def _holds_all(base: Any, now: Any, before: Any) -> Any:
    if base is dict:
        return dict.items(now) >= before.items()
    return (
        set.issuperset(now, before)
        if base is set
        else list(base.__iter__(now))[: len(before)] == list(before)
    )


def _changed_keys(now: Mapping[Any, Any], before: Mapping[Any, Any]) -> list[Any]:
    if _is_same(now, before):
        return []
    others = [key for key, value in now.items() if before.get(key, _ABSENT) is not value]
    changed = [key for key in others if not _is_same([now[key]], [before.get(key, _ABSENT)])]
    return changed + [key for key in before if key not in now]


def _set_item(mapping: Any, key: Any, value: Any) -> None:
    if value is _ABSENT:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _set_attribute(owner: Any, namespace: Any, key: str, value: Any) -> None:
    if type(namespace) is dict:
        _set_item(namespace, key, value)
    elif value is _ABSENT:
        type.__delattr__(owner, key)
    else:
        type.__setattr__(owner, key, value)


def _refill(base: Any, container: Any, copy: Any) -> None:
    # An ordered dictionary keeps its order apart from its items, so only its own methods may change it.
    base = type(container) if base is dict else base
    base.clear(container)
    (base.update if hasattr(base, "update") else base.extend)(container, copy)
