"""What the process behind tests/command.py loads before it forks."""

from importlib import import_module

from reports.html.page import _environment

MODULES = (
    *(
        "auditor.commands.cli",
        "auditor.commands.cli.display",
        "auditor.commands.collecting",
        "auditor.commands.resume",
    ),
    *("auditor.machines.local.snapshot", "auditor.machines.docker.snapshot"),
    *("docker", "pytest", "reports.card", "scipy.special"),
)

for module in MODULES:
    import_module(module)
for template in _environment().list_templates():
    _environment().get_template(template)
