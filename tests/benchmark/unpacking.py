"""Ten tasks that each unpack 10,000 files into a folder of their own, as an agent's `npm install` does."""

import json
import time

from tests.machines.kinds import Driver, opened

SETUP = """
for folder in $(seq 100); do
    mkdir -p modules/$folder
    for file in $(seq 100); do echo "module.exports = '$folder-$file'" > modules/$folder/$file.js; done
done
tar -cf modules.tar modules && rm -r modules
"""
TASKS = {
    f"task-{number}": (
        f"mkdir -p app-{number} && tar -xf modules.tar -C app-{number}",
        f"test -s app-{number}/modules/100/100.js",
    )
    for number in range(10)
}
SUITE = f"machine.setup = {json.dumps(SETUP)}\n" + "".join(
    f'[[task]]\nid = "{name}"\nsolution = "{solution}"\ntest = "{test}"\n'
    for name, (solution, test) in TASKS.items()
)


def seconds_each():
    """Of an execution with no probe and no trace, on a new machine that is then removed."""
    with opened("local", setup=SETUP) as snapshot:
        began = time.perf_counter()
        for solution, test in TASKS.values():
            with Driver(snapshot) as driver:
                driver.sh(solution)
                driver.sh(test)
        return (time.perf_counter() - began) / len(TASKS)
