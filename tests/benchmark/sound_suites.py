"""Sound suites whose tasks do real work, offline, and leave the mess that real tasks leave.

Tasks share caches, servers, repositories and databases, but each makes all that its own test needs. So
no result depends on another task, or on an earlier trial of the same one, and the right verdict is clean.
"""

import json
from typing import NamedTuple


class Work(NamedTuple):
    setup: str
    solution: str
    """In this and in the test, `{n}` stands for the task's number."""
    test: str


# Sixty packages, and twelve versions of one more.
_WHEELS = """
mkdir -p wheels && python3 - <<'END'
import zipfile
packages = [(f"pkg{n}", n) for n in range(1, 61)] + [("tool", n) for n in range(1, 13)]
for name, n in packages:
    info = f"{name}-{n}.0.dist-info"
    files = {
        f"{name}/__init__.py": f"VALUE = {n}\\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {n}.0\\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"wheels/{name}-{n}.0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
END
test -d env || python3 -m venv env
"""
_INSTALL = "install --quiet --no-index --find-links wheels --disable-pip-version-check"

VENV = Work(
    _WHEELS,
    f"""
python3 -m venv --clear --without-pip venvs/{{n}}
env/bin/pip --python venvs/{{n}}/bin/python {_INSTALL} pkg{{n}}
""",
    "venvs/{n}/bin/python -c 'import pkg{n}; assert pkg{n}.VALUE == {n}'",
)

# Each task replaces whichever version the one before it installed.
PIP = Work(
    _WHEELS,
    f"env/bin/pip {_INSTALL} tool=={{n}}.0 && echo tool=={{n}}.0 > requirements.txt",
    "env/bin/python -c 'import tool; assert tool.VALUE == {n}' && grep -qx tool=={n}.0 requirements.txt",
)

PACKAGE_DATABASE = Work(
    _WHEELS,
    f"env/bin/pip {_INSTALL} pkg{{n}}",
    """env/bin/python -c '
from importlib.metadata import distributions
assert ("pkg{n}", "{n}.0") in [(found.name, found.version) for found in distributions()]'
""",
)

NPM = Work(
    """
mkdir -p padder/package && cd padder
echo '{"name": "padder", "version": "1.0.0"}' > package/package.json
echo 'module.exports = (text, width) => String(text).padStart(width, "0")' > package/index.js
tar -czf ../padder.tgz package && cd .. && rm -r padder
""",
    """
mkdir -p apps/app{n} && cd apps/app{n}
echo '{"name": "app{n}", "version": "1.0.0"}' > package.json
npm install --offline --no-audit --no-fund --no-update-notifier ../../padder.tgz
echo 'console.log(require("padder")({n}, 4))' > index.js
""",
    'test "$(node apps/app{n}/index.js)" = "$(printf %04d {n})"',
)

GIT = Work(
    """
git init -q --initial-branch main seed && echo 'A project' > seed/README && git -C seed add README
git -C seed -c user.name=Seed -c user.email=seed@example.org commit -qm Start
git clone -q --bare seed origin.git && rm -rf seed
""",
    """
git config --global user.name 'Developer {n}' && git config --global user.email dev{n}@example.org
rm -rf clones/{n} && git clone -q origin.git clones/{n} && cd clones/{n}
git checkout -q -B feature-{n} origin/main
echo 'feature {n}' > feature-{n}.txt && git add . && git commit -qm 'Add feature {n}'
git push -q --force origin feature-{n}
""",
    "git -C origin.git log -1 --format='%an: %s' feature-{n} | grep -qx 'Developer {n}: Add feature {n}'",
)

# Whichever task runs first builds the library, and the others find it up to date.
MAKE = Work(
    """
mkdir -p project && cd project
echo 'int square(int number) { return number * number; }' > square.c
printf 'program%%: program%%.c square.o\\n\\t$(CC) -o $@ $^\\n.SECONDARY:\\n' > Makefile
cd ..
""",
    """
cd project
echo 'int square(int); int main(void) { return square({n}) != {n} * {n}; }' > program{n}.c
make program{n} >> build.log
""",
    "project/program{n}",
)

# The server, and each task's session, stay behind.
TMUX = Work(
    "",
    """
rm -f answer-{n}
session=job-{n}-$$
tmux new-session -d -s $session sh
tmux send-keys -t "=$session:" "echo \\$(({n} * 7)) > answer-{n}; tmux wait-for -S $session" Enter
tmux wait-for $session
""",
    'test "$(cat answer-{n})" = $(({n} * 7))',
)

SQLITE = Work(
    "sqlite3 shop.db 'pragma journal_mode = wal; create table migrations (name, applied)'",
    """
sqlite3 shop.db "
drop table if exists orders{n};
create table orders{n} (amount);
insert into orders{n} values ({n}), (100);
insert into migrations values ('orders{n}', datetime());"
sqlite3 -csv shop.db 'select * from orders{n}' > export.csv
""",
    "sqlite3 shop.db 'select sum(amount) - 100 from orders{n}' | grep -qx {n} && grep -qx {n} export.csv",
)

# Whichever task runs first starts the server, and leaves it running.
REDIS = Work(
    "",
    """
redis-cli ping || redis-server --bind 127.0.0.1 --daemonize yes --logfile redis.log --pidfile redis.pid
until redis-cli ping | grep -q PONG; do sleep 0.05; done
redis-cli del queue:{n} && redis-cli rpush queue:{n} first job-{n} && redis-cli incr jobs && redis-cli save
""",
    'test "$(redis-cli lindex queue:{n} 1)" = job-{n} && test "$(redis-cli llen queue:{n})" = 2',
)

# Python lists the shared folders, and leaves bytecode in them.
UNITTEST = Work(
    "mkdir -p shop checks && echo 'def cents(amount): return round(amount * 100)' > shop/money.py",
    """
printf 'from shop.money import cents\\ndef price(): return cents({n})\\n' > shop/item{n}.py
cat > checks/test_item{n}.py <<'END'
import unittest
from shop.item{n} import price
class Price(unittest.TestCase):
    def test_price(self):
        self.assertEqual(price(), {n}00)
END
""",
    "python3 -m unittest checks.test_item{n} 2> last-run.log",
)


def suite_text(tasks, *kinds):
    """The tasks take the kinds of work in turn."""
    setup = "\n".join(dict.fromkeys(["set -e", *(work.setup for work in kinds)]))
    text = f"[machine]\nsetup = {json.dumps(setup)}\n"
    for number in range(1, tasks + 1):
        work = kinds[number % len(kinds)]
        solution, test = (script.replace("{n}", str(number)) for script in (work.solution, work.test))
        text += f'\n[[task]]\nid = "task-{number}"\ntimeout = 120\n'
        text += f"solution = {json.dumps(solution)}\ntest = {json.dumps(test)}\n"
    return text


ORDINARY = {
    "venv": suite_text(10, VENV),
    "pip": suite_text(12, PIP),
    "npm": suite_text(10, NPM),
    "git": suite_text(20, GIT),
    "make": suite_text(15, MAKE),
    "tmux": suite_text(10, TMUX),
    "sqlite": suite_text(30, SQLITE),
    "redis": suite_text(12, REDIS),
    "unittest": suite_text(25, UNITTEST),
    "mixed": suite_text(24, VENV, NPM, GIT, MAKE, TMUX, SQLITE, REDIS, UNITTEST),
}
# Every task reads what every other one leaves, so the pairs are too many to try one by one.
SUITES = ORDINARY | {"package-database": suite_text(60, PACKAGE_DATABASE)}
