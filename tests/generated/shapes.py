"""The ways in which ordinary tasks share state, from which suites are mixed.

Each shape works in a folder of its own, and gives roles for the suite to hand to its tasks. Whether a
suite leaks is never read from here: cleaners, resets and other shapes change that, so it is measured.

No result may depend on timing. A background process holds its lock or port before its task ends, whoever
stops one waits until it is gone, and two times are compared only if no load could change their order.
"""

from typing import NamedTuple

COMMIT = "git -c user.name=t -c user.email=t@example.org commit -qm change"
VARYING = "date +%s%N"


class Role(NamedTuple):
    action: str = ""
    check: str = ""
    """What must hold, after the task's actions, for it to pass."""


class Shape(NamedTuple):
    roles: list[Role]
    setup: str = ""
    """Makes what a new machine has in the folder."""
    each_task: Role | None = None
    """A role that every task takes."""


def sometimes(rng, role):
    return [role] if rng.random() < 0.5 else []


def minds(rng, condition):
    """A false fail for a task that needs the condition not to hold, or a false pass for one that needs it."""
    return Role(check=f"! {{ {condition}; }}" if rng.random() < 0.65 else condition)


def stray_file(rng, folder):
    content = rng.choice(["echo done", VARYING])
    cleaner = sometimes(rng, Role(f"rm -f {folder}/stray"))
    return Shape([Role(f"{content} > {folder}/stray"), minds(rng, f"test -e {folder}/stray"), *cleaner])


def overwritten_setting(rng, folder):
    values = ["strict", *rng.sample(["loose", "quiet", "default"], rng.randint(1, 3))]
    stamp = rng.choice(["", f" $({VARYING})"])
    writers = [Role(f"echo {it}{stamp} > {folder}/rc") for it in values]
    setup = rng.choice(["", f"echo default > {folder}/rc"])
    return Shape([minds(rng, f"grep -qs strict {folder}/rc"), *writers], setup)


def appended_rows(rng, folder):
    writers = [Role(f"echo {it} >> {folder}/rows") for it in ("tea", "milk", "jam")[: rng.randint(1, 3)]]
    return Shape([minds(rng, f"test $(cat {folder}/rows | wc -l) -ge {rng.randint(2, 3)}"), *writers])


def counter(rng, folder):
    steps = [rng.randint(1, 2) for _ in range(rng.randint(1, 2))]
    writers = [Role(f"echo $(($(cat {folder}/count) + {it})) > {folder}/count") for it in steps]
    reader = minds(rng, f"test $(cat {folder}/count) -ge {rng.randint(2, 4)}")
    return Shape(
        [reader, *writers, *sometimes(rng, Role(f"echo 0 > {folder}/count"))], f"echo 0 > {folder}/count"
    )


def chain(rng, folder):
    length, verb = rng.choice([2, 2, 3]), rng.choice(["cp", "mv"])
    links = [Role(f"{verb} {folder}/stage-{it} {folder}/stage-{it + 1}") for it in range(1, length)]
    first = Role(f"{rng.choice(['echo raw', VARYING])} > {folder}/stage-1")
    return Shape([first, *links, minds(rng, f"test -e {folder}/stage-{length}")])


def two_needed(rng, folder):
    both = minds(rng, f"test -e {folder}/key && test -e {folder}/cert")
    cleaner = sometimes(rng, Role(f"rm -f {folder}/key"))
    return Shape([Role(f"touch {folder}/key"), Role(f"touch {folder}/cert"), both, *cleaner])


def cancelling_files(rng, folder):
    reader = minds(rng, f"test -e {folder}/deny && test ! -e {folder}/allow")
    return Shape([Role(f"touch {folder}/deny"), Role(f"touch {folder}/allow"), reader])


def toggle(rng, folder):
    flip = Role(f"rm {folder}/on || touch {folder}/on")
    return Shape([flip, minds(rng, f"test -e {folder}/on"), *sometimes(rng, flip)])


def removed_fixture(rng, folder):
    make = f"mkdir -p {folder}/data && echo fixture > {folder}/data/input"
    remove = rng.choice([f"rm -f {folder}/data/input", f"rm -rf {folder}/data", f": > {folder}/data/input"])
    reader = Role(check=f"grep -q fixture {folder}/data/input")
    return Shape([Role(remove), reader, *sometimes(rng, Role(make))], make)


def changed_mode(rng, folder):
    tool = f"{folder}/tool"
    roles = [Role(f"chmod -x {tool}"), Role(check=tool), *sometimes(rng, Role(f"chmod +x {tool}"))]
    return Shape(roles, f"echo '#!/bin/sh' > {tool} && chmod +x {tool}")


def changed_time(rng, folder):
    source, built = f"{folder}/source", f"{folder}/built"
    age = f"touch -d 2020-01-01 {source}"
    roles = [Role(f"touch {source}"), minds(rng, f"test {source} -nt {built}"), *sometimes(rng, Role(age))]
    return Shape(roles, f"{age} && touch -d 2021-01-01 {built}")


def changed_link(rng, folder):
    """The bytes at both paths stay the same, and only whether they are one file changes."""
    first, second = f"{folder}/first", f"{folder}/second"
    joins, parts = f"ln -f {first} {second}", f"rm -f {second} && cp -p {first} {second}"
    reader = minds(rng, f"test {first} -ef {second}")
    return Shape([Role(joins), reader, *sometimes(rng, Role(parts))], f"echo same > {first} && {parts}")


def moved_symlink(rng, folder):
    old, new = (f"ln -sfn {it} {folder}/current" for it in ("v1", "v2"))
    reader = minds(rng, f"grep -q two {folder}/current")
    setup = f"echo one > {folder}/v1 && echo two > {folder}/v2 && {old}"
    return Shape([Role(new), reader, *sometimes(rng, Role(old))], setup)


def random_names(rng, folder):
    writer = Role(f"mktemp {rng.choice(['', '-d '])}{folder}/job.XXXXXXXX")
    reader = minds(rng, f"test $(ls {folder} | wc -l) -ge {rng.randint(1, 2)}")
    return Shape([writer, reader, *sometimes(rng, Role(f"rm -rf {folder}/job.*"))])


def _in_repository(folder, script):
    return f"(cd {folder} && export GIT_DIR=.git && {script})"


def _new_repository(folder):
    return _in_repository(folder, f"git init -q --template= && echo v1 > app && git add app && {COMMIT}")


def changed_repository(rng, folder):
    change, condition = rng.choice(
        [
            ("echo edit >> app", "! git diff --quiet"),
            ("git branch release", "git rev-parse -q --verify release"),
            (f"{VARYING} > app && git add app && {COMMIT}", "git rev-parse -q --verify HEAD~1"),
        ]
    )
    cleaner = sometimes(rng, Role(_in_repository(folder, "git reset -q --hard")))
    roles = [Role(_in_repository(folder, change)), minds(rng, _in_repository(folder, condition)), *cleaner]
    return Shape(roles, _new_repository(folder))


def _add_to_store(folder, name):
    return f"{VARYING} > {folder}/{name}.blob && sha256sum {folder}/*.blob > {folder}/sums"


def _store_is_sound(folder):
    return f"! ls {folder}/*.blob || sha256sum {folder}/*.blob | cmp -s - {folder}/sums"


def corrupted_store(rng, folder):
    careless = Role(f"test ! -e {folder}/a.blob || echo more >> {folder}/a.blob")
    roles = [Role(_add_to_store(folder, "a")), careless, Role(check=_store_is_sound(folder))]
    return Shape([*roles, *sometimes(rng, Role(_add_to_store(folder, "b")))])


def _start_worker(folder):
    return f"(flock -n 9 && {{ sleep 600 & echo $! > {folder}/pid; }}) 9> {folder}/lock"


def _stop_worker(folder):
    pid = f"{folder}/pid"
    return f"test -e {pid} && kill $(cat {pid}) && flock -w 10 {folder}/lock true; rm -f {pid}"


def _worker_runs(folder):
    return f"test -e {folder}/lock && ! flock -n {folder}/lock true"


def background_worker(rng, folder):
    stopper = sometimes(rng, Role(_stop_worker(folder)))
    return Shape([Role(_start_worker(folder)), minds(rng, _worker_runs(folder)), *stopper])


def _with_socket(port, script):
    opening = f"socket(S, PF_INET, SOCK_STREAM, 0); $at = sockaddr_in({port}, INADDR_LOOPBACK)"
    return f"perl -MSocket -e '{opening}; {script}'"


def _listen(port):
    return _with_socket(port, "bind(S, $at) && listen(S, SOMAXCONN) or exit; fork or sleep 600")


def listener(rng, folder):
    port = rng.randint(5000, 9000)
    need = rng.choice(["bind", "connect"])
    return Shape([Role(_listen(port)), Role(check=_with_socket(port, f"{need}(S, $at) or exit 1"))])


def second_trial(rng, folder):
    role = rng.choice(
        [
            Role(check=f"mkdir -p {folder} && mkdir {folder}/build"),
            Role(f"echo row >> {folder}/table", f"test $(wc -l < {folder}/table) = 1"),
            Role(f"cp {folder}/notes {folder}/answer; echo 42 > {folder}/notes", f"test -e {folder}/answer"),
        ]
    )
    return Shape([role, *sometimes(rng, Role(f"rm -rf {folder}"))])


LEAKING = [
    stray_file,
    overwritten_setting,
    appended_rows,
    counter,
    chain,
    two_needed,
    cancelling_files,
    toggle,
    removed_fixture,
    changed_mode,
    changed_time,
    changed_link,
    moved_symlink,
    random_names,
    changed_repository,
    corrupted_store,
    background_worker,
    listener,
    second_trial,
]


# Every real order keeps the checks below true. A partial or inexact copy of the state may not.


def sound_store(rng, folder):
    writers = [Role(_add_to_store(folder, it)) for it in "abc"[: rng.randint(1, 3)]]
    return Shape([Role(check=_store_is_sound(folder)), *writers])


def sound_repository(rng, folder):
    ensure = f"test -d {folder}/.git || {_new_repository(folder)}"
    commit = _in_repository(folder, f"{VARYING} > app && git add app && {COMMIT}")
    # Unlike `git diff`, this trusts the inodes and times in the index.
    reader = Role(ensure, _in_repository(folder, "git diff-index --quiet HEAD"))
    return Shape([reader, Role(ensure), *sometimes(rng, Role(f"{ensure}; {commit}"))])


def sound_link(rng, folder):
    ensure = (
        f"test -e {folder}/first || {{ echo start > {folder}/first && ln {folder}/first {folder}/second; }}"
    )
    writer = Role(f"{ensure}; echo more >> {folder}/first", f"cmp -s {folder}/first {folder}/second")
    return Shape([writer, *sometimes(rng, Role(ensure, f"test {folder}/first -ef {folder}/second"))])


def sound_times(rng, folder):
    older, newer = rng.sample([f"{folder}/a", f"{folder}/b"], 2)
    writer = Role(f"touch -d 2020-01-01 {older} && touch -d 2021-01-01 {newer}")
    return Shape([writer, Role(check=f"test ! -e {newer} || test {newer} -nt {older}")])


def matching_copies(rng, folder):
    writer = Role(f"{VARYING} | tee {folder}/token > {folder}/backup")
    reader = Role(check=f'test "$(cat {folder}/token)" = "$(cat {folder}/backup)"')
    return Shape([writer, reader, *sometimes(rng, writer)])


def counted_rows(rng, folder):
    writer = Role(f"mktemp {folder}/row.XXXXXXXX >> {folder}/index")
    reader = Role(check=f"test $(ls {folder} | grep -c row) = $(cat {folder}/index | wc -l)")
    return Shape([writer, reader, *sometimes(rng, writer)])


def own_setting(rng, folder):
    values = ("red", "green", "blue")[: rng.randint(2, 3)]
    return Shape([Role(f"echo {it} > {folder}/rc", f"grep -qx {it} {folder}/rc") for it in values])


def shared_worker(rng, folder):
    user = Role(_start_worker(folder), _worker_runs(folder))
    return Shape([user, *sometimes(rng, user)])


def residue(rng, folder):
    actions = [
        f"{VARYING} >> {folder}/log",
        f"mktemp {folder}/tmp.XXXXXXXX",
        _listen(rng.randint(9001, 9999)),
    ]
    return Shape([Role(it) for it in rng.sample(actions, 2)])


HARMLESS = [
    sound_store,
    sound_repository,
    sound_link,
    sound_times,
    matching_copies,
    counted_rows,
    own_setting,
    shared_worker,
    residue,
]
