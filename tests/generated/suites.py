"""Mix shapes into a small suite. The same seed always gives the same text."""

import random

from tests.generated.shapes import HARMLESS, LEAKING, Role

# Finding the truth of n tasks takes n³ machines, so the larger suites are the rarer ones.
SIZES = (3, 3, 3, 4, 4, 4, 5, 5, 6)
PLACES = ("/workspace", "/workspace", "/tmp", "/var/tmp", "$HOME")
# A killed process keeps its locks and ports for a moment, so this waits until none is left.
STOP_PROCESSES = "kill -9 -1; while kill -0 -1; do sleep 0.01; done"


def suite_text(seed):
    rng = random.Random(seed)
    roles_of_tasks = [[] for _ in range(rng.choice(SIZES))]
    may_leak = rng.random() < 0.8
    makers = rng.sample(LEAKING, rng.choice([1, 1, 2, 3]) * may_leak)
    makers += rng.sample(HARMLESS, rng.randint(0, 2) if may_leak else rng.randint(1, 3))
    setups = {}
    for maker in makers:
        folder = f"{rng.choice(PLACES)}/{maker.__name__.replace('_', '-')}"
        shape = maker(rng, folder)
        setups[folder] = shape.setup and f"mkdir -p {folder} && {shape.setup}"
        takers = rng.sample(roles_of_tasks, len(roles_of_tasks))
        for number, role in enumerate(shape.roles):
            action = role.action and f"mkdir -p {folder}; {role.action}"
            takers[number % len(takers)].append(role._replace(action=action))
    if rng.random() < 0.3 and (scratch := [folder for folder, setup in setups.items() if not setup]):
        rng.choice(roles_of_tasks).insert(0, Role(f"rm -rf {' '.join(scratch)}"))
    machine = {"setup": "\n".join(filter(None, setups.values())), "reset": _reset(rng, setups)}
    tasks = [_task(rng, f"task-{number}", roles) for number, roles in enumerate(roles_of_tasks, 1)]
    tables = [_table("[machine]", machine), *(_table("[[task]]", it) + "timeout = 60\n" for it in tasks)]
    return f"# Seed {seed}: {', '.join(it.__name__ for it in makers)}\n" + "\n".join(tables)


def _reset(rng, setups):
    kind = rng.choices(["none", "thorough", "partial", "only removes"], [58, 10, 24, 8])[0]
    if kind == "none":
        return ""
    is_thorough = kind == "thorough"
    lines = [STOP_PROCESSES] * (is_thorough or rng.random() < 0.4)
    lines += ["rm -f output-*"] * (is_thorough or rng.random() < 0.5)
    for folder, setup in setups.items():
        if is_thorough or rng.random() < 0.35:
            lines += [f"rm -rf {folder}", setup * (kind != "only removes")]
    return "\n".join([*filter(None, lines), "true"])


def _task(rng, name, roles):
    actions = [it.action for it in roles if it.action]
    checks = " &&\n".join(f"{{ {it.check}; }}" for it in roles if it.check) or "true"
    write, read = f"echo ok > output-{name}", f"grep -qx ok output-{name}"
    last_action, test = rng.choice(
        [
            ("true", checks),
            (write, f"{read} &&\n{checks}"),
            # The output of an earlier trial satisfies this test, whatever happens in this one.
            (f"{checks} && {write}", read),
            (f"{checks} && {write}", f"{read} && rm output-{name}"),
        ]
    )
    return {"id": name, "solution": "\n".join([*actions, last_action]), "test": test}


def _table(header, values):
    def quoted(text):
        return f"'''\n{text}\n'''" if "\n" in text or "'" in text else f"'{text}'"

    return f"{header}\n" + "".join(f"{key} = {quoted(it)}\n" for key, it in values.items() if it)
