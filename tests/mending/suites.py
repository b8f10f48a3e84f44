"""Small leaky suites, and ways to mend them."""

import json

RESET = '[machine]\nreset = "rm -rf ./*"\n'
WRITES, READS = "touch /tmp/flag", "test ! -e /tmp/flag"


def suite(top, **tests):
    return top + "".join(
        f'[[task]]\nid = "{task}"\ntest = {json.dumps(test)}\n' for task, test in tests.items()
    )


def flag_suite(top=RESET, writes=WRITES, reads=READS, **others):
    return suite(top, writes=writes, reads=reads, **others)
