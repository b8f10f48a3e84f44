"""What a comparison of two runs' setups has shown, in words. It claims nothing that was not compared."""

from reports.document import Earlier
from reports.wording import listed


def not_compared(phrases: list[str]) -> list[str]:
    return [f"Not compared: {'; '.join(phrases)}."] if phrases else []


def no_difference(compared: list[str], has_moved: bool) -> str:
    where = f" in {listed(compared)}" if compared else ""
    if has_moved:
        return f"Results moved, but we cannot see a difference{where}."
    return f"No drift was seen{where}."


def since(earlier: Earlier) -> list[str]:
    """Sentences."""
    lines = list(earlier.drift or [no_difference(earlier.compared, earlier.has_moved)])
    if earlier.has_moved and earlier.compared_arm.startswith("reused"):
        lines.append("The earlier run reused its machines, and this one did not. That can move a result.")
    return [*lines, *not_compared(earlier.not_compared)]
