"""The lowest versions that setup.cfg allows. As a program, it prints them as requirements for pip."""

from configparser import ConfigParser
from pathlib import Path

from packaging.requirements import Requirement


def floors() -> dict[str, str]:
    """By package, for all that a user can install: everything but the extra `dev`.

    That extra pins swebench at its lowest version, which is too large to install twice.
    """
    settings = ConfigParser()
    settings.read(Path(__file__).resolve().parents[2] / "setup.cfg")
    extras = [
        text for name, text in settings["options.extras_require"].items() if name not in ("dev", "swebench")
    ]
    lines = "\n".join([settings["options"]["install_requires"], *extras]).splitlines()
    found = {}
    for requirement in map(Requirement, filter(None, lines)):
        lowest = [bound.version for bound in requirement.specifier if bound.operator == ">="]
        if not lowest:
            raise ValueError(f"setup.cfg gives {requirement.name} no lowest version. Add one with >=.")
        if not requirement.marker or requirement.marker.evaluate():
            found[requirement.name] = lowest[0]
    return found


if __name__ == "__main__":
    print("\n".join(f"{name}=={version}" for name, version in floors().items()))
