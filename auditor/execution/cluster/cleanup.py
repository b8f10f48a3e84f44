"""Wait for a worker's end, and remove the machines that it left. Ray kills actors without warning.

The arguments are the run and the worker's pid. The worker writes each kind of machine that it uses to
standard input.
"""

import os
import sys
import time

from auditor.machines import orphans, owners

# After the fork this is no child of the worker, so Ray does not kill it too.
if __name__ == "__main__" and not os.fork():
    kinds = sys.stdin.read().split()
    while owners.is_running(int(sys.argv[2])):
        time.sleep(0.1)
    for kind in {"local", *kinds}:  # the worker's own folder lies among those of local machines
        orphans.remove_those_of(sys.argv[1], kind)
