"""The bundled demo suite."""

import os
import sys
from pathlib import Path

from auditor.model.suite import Suite
from auditor.suites.environment import literal
from auditor.suites.loading import load_suite


def demo_suite() -> Suite:
    """With our own interpreter first on PATH, since it is the one Python known to have pip."""
    suite = load_suite(Path(__file__).parents[1] / "demo")
    (machine,) = suite.machines
    env = machine.env | {"PATH": literal(os.pathsep.join([os.path.dirname(sys.executable), os.defpath]))}
    return suite.model_copy(update={"machines": (machine.model_copy(update={"env": env}),)})
