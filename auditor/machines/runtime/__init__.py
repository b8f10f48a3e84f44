"""The Runtime machine: a withruntime.com microVM, through its SDK and the portable probes."""

from importlib.util import find_spec

from auditor.errors import MachineError

if find_spec("withruntime") is None:
    raise MachineError("Runtime needs its SDK. Install it with: pip install 'eval-auditor[runtime]'")
