"""Where the code that runs inside a user's Python lies, here and in a machine."""

from pathlib import Path

from auditor.model.suite import Upload

IN_PROCESS = Upload(
    folder=str(Path(__file__).with_name("in_process")),
    target="/tmp/.audit-python",
    ignore_names=("__init__.py", "__pycache__"),
)
