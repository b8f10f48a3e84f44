"""Mix shapes into a small suite. The same seed and family always give the same text."""

import random

from tests.generated import memory_shapes, shapes, sign_shapes
from tests.generated.shapes import Role

# Seeds take these families in turn.
FAMILIES = ("files", "signs", "flaky", "files", "mixed", "black-box")
# A mixed suite has shapes of signs, and two of these, which the seeds take in turn.
FILE_SHAPES = shapes.LEAKING + shapes.HARMLESS
# Finding the truth of n tasks takes n³ machines, so the larger suites are the rarer ones.
SIZES = (3, 3, 3, 4, 4, 4, 5, 5, 6)
SMALL_SIZES = (3, 3, 3, 4, 4, 5)
PLACES = ("/workspace", "/workspace", "/tmp", "/var/tmp", "$HOME")
# A killed process keeps its locks and ports for a moment, so this waits until none is left.
STOP_PROCESSES = "kill -9 -1; while kill -0 -1; do sleep 0.01; done"
NO_CHANCE = "NO_CHANCE"
"""A flaky task never fails by chance while this variable is set. The truth sets it, and no audit does."""

HARNESS = """echo task,pass > "$AUDIT_RESULTS/results.csv"
while read -r task; do
  case $task in
{branches}
  esac
  echo "$task,$(($? == 0))" >> "$AUDIT_RESULTS/results.csv"
done < "$AUDIT_TASKS"
"""


def family_of(seed):
    return FAMILIES[seed % len(FAMILIES)]


def suite_text(seed, family=None):
    family, rng = family or family_of(seed), random.Random(seed)
    roles_of_tasks = [[] for _ in range(rng.choice(SIZES if family == "files" else SMALL_SIZES))]
    if family == "black-box":
        makers = _choose_makers(rng, memory_shapes)
        tables = [_black_box(rng, makers, roles_of_tasks)]
    else:
        makers = _choose_makers(rng, shapes if family == "files" else sign_shapes)
        if family == "mixed":
            turn = 2 * (seed // len(FAMILIES))
            makers += [FILE_SHAPES[number % len(FILE_SHAPES)] for number in (turn, turn + 1)]
        machine = _machine(rng, makers, roles_of_tasks)
        tasks = [_task(rng, f"task-{number}", roles) for number, roles in enumerate(roles_of_tasks, 1)]
        if family == "flaky":
            _make_flaky(rng, tasks, roles_of_tasks)
        tables = [_table("[machine]", machine)]
        tables += [_table("[[task]]", task) + "timeout = 60\n" for task in tasks]
    return f"# Seed {seed}: {', '.join(maker.__name__ for maker in makers)}\n" + "\n".join(tables)


def _choose_makers(rng, module):
    may_leak = rng.random() < 0.8
    leaking = rng.choice([1, 1, 2, 3])
    if may_leak:
        return rng.sample(module.LEAKING, leaking) + rng.sample(module.HARMLESS, rng.randint(0, 2))
    return rng.sample(module.HARMLESS, rng.randint(1, 3))


def _hand_out(rng, roles, roles_of_tasks):
    takers = rng.sample(roles_of_tasks, len(roles_of_tasks))
    for number, role in enumerate(roles):
        takers[number % len(takers)].append(role)


def _machine(rng, makers, roles_of_tasks):
    """Gives each shape a folder and each of its roles a task, and returns the keys of [machine]."""
    setups = {}
    for maker in makers:
        folder = f"{rng.choice(PLACES)}/{maker.__name__.replace('_', '-')}"
        shape = maker(rng, folder)
        setups[folder] = shape.setup and f"mkdir -p {folder} && {shape.setup}"
        roles = [Role(action and f"mkdir -p {folder}; {action}", check) for action, check in shape.roles]
        _hand_out(rng, roles, roles_of_tasks)
    if rng.random() < 0.3 and (scratch := [folder for folder, setup in setups.items() if not setup]):
        rng.choice(roles_of_tasks).insert(0, Role(f"rm -rf {' '.join(scratch)}"))
    return {"setup": "\n".join(filter(None, setups.values())), "reset": _reset(rng, setups)}


def _black_box(rng, makers, roles_of_tasks):
    for maker in makers:
        shape = maker(rng, maker.__name__)
        _hand_out(rng, shape.roles, roles_of_tasks)
        if shape.each_task:
            for roles in roles_of_tasks:
                roles.append(shape.each_task)
    names = [f"task-{number}" for number in range(1, len(roles_of_tasks) + 1)]
    branches = []
    for name, roles in zip(names, roles_of_tasks, strict=True):
        actions = [role.action for role in roles if role.action]
        checks = " && ".join(f"{{ {role.check}; }}" for role in roles if role.check) or "true"
        branches.append(f"    {name}) {'; '.join([*actions, checks])} ;;")
    return _table("[harness]", {"run": HARNESS.format(branches="\n".join(branches))}) + f"tasks = {names}\n"


def _make_flaky(rng, tasks, roles_of_tasks):
    """One or two of the tasks that check something now also fail by chance, one time in ten or in four.

    The toss comes last and leaves nothing, so the state of the machine stays free of chance.
    """
    pairs = zip(tasks, roles_of_tasks, strict=True)
    checking = [task for task, roles in pairs if any(role.check for role in roles)] or tasks
    for task in rng.sample(checking, min(len(checking), rng.randint(1, 2))):
        toss = f"test $(od -An -N1 -tu1 /dev/urandom) -ge {rng.choice([26, 26, 64])}"
        task["test"] += f' &&\n{{ test -n "${NO_CHANCE}" || {toss}; }}'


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
