"""Short ways to write a harness and to read what was found."""

import json
import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/harnesses.md"
REFERENCE = Path(__file__).parents[2] / "docs/reference/harnesses.md"
POSTGRES_RECIPE, REDIS_RECIPE = re.findall(r"(?s)```toml\n(.*?)```", REFERENCE.read_text())


def shell_harness(tasks, before="", keys="", top=""):
    """One shell runs them all. `tasks` are scripts by id."""
    cases = "".join(f"  {name}) {script} ;;\n" for name, script in tasks.items())
    return f"""{top}
[harness]
tasks = {json.dumps(list(tasks))}
{keys}
run = '''
{before}
while read -r task <&3; do
  case $task in
{cases}  esac
  echo "{{\\"task\\": \\"$task\\", \\"pass\\": $(($? == 0))}}" >> "$AUDIT_RESULTS/results.jsonl"
done 3< "$AUDIT_TASKS"
'''
"""


def task_tables(tasks):
    return "".join(
        f'[[task]]\nid = "{name}"\ntest = {json.dumps(script)}\n' for name, script in tasks.items()
    )


def found(report):
    """Every finding, suspected ones too."""
    return [
        (it.status, it.target, it.sources, [resource.key for resource in it.resources])
        for it in report.findings
    ]


def shop(reset="self.orders = dict(ORDERS)", state="self.orders", reward='self.orders[task] == "closed"'):
    """The code of a Python harness. With the defaults it is sound."""
    return f"""
import functools, os
ORDERS = {{"a": "open", "b": "open"}}
@functools.lru_cache
def load(): return dict(ORDERS)
class Shop:
    def tasks(self): return ["a", "b"]
    def reset(self, task): {reset}
    {f"def state(self): return {state}" if state else ""}
    def run(self, task, idle):
        if not idle: self.orders[task] = "closed"
        return {reward}
"""
