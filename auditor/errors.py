"""Every error that we raise on purpose. A message names the thing, the cause and the next step."""


class AuditError(Exception):
    """Bad usage, bad input or no usable machine. The command line prints it and exits with 2."""


class InputError(AuditError):
    """A suite, a run folder or a results file cannot be read."""


class MachineError(AuditError):
    """A machine could not be made, or died. Never evidence about a task."""


class SetupError(MachineError):
    """The machine's `setup` failed."""


class ImageError(MachineError):
    """An image cannot be built, pulled or run. That costs only the tasks that need it."""

    def __init__(self, message: str, evidence: str) -> None:
        """Unlike `message`, `evidence` holds no command's output, so a report may show it."""
        super().__init__(message, evidence)
        self.evidence = evidence

    def __str__(self) -> str:
        return str(self.args[0])


class ProbeError(AuditError):
    """A live machine's state could not be read or changed. Never evidence about a task."""
