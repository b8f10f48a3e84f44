"""Which of a report's leftovers carry its findings."""

from fnmatch import fnmatchcase

from reports.document import Finding, LeftoverRow, Report, Resource


def carrier_key(resource: Resource) -> str:
    """One name for a carrier, however its random part came out."""
    return f"{resource.kind}:{resource.pattern or resource.name}"


def carriers_by_leftover(report: Report) -> list[set[str]]:
    """For each of the report's leftovers, the keys of the carriers that it is or holds. Residue has none."""
    carriers = {resource.key: resource for finding in report.findings for resource in finding.resources}
    return [
        {carrier_key(carrier) for carrier in carriers.values() if _covers(leftover, carrier)}
        for leftover in report.leftovers
    ]


def is_carried_by(finding: Finding, resource: Resource) -> bool:
    """Whether it is one of the finding's carriers, or lies in a folder that is."""
    return any(
        carrier.kind == resource.kind
        and (
            f"{resource.name}/".startswith(carrier.name.rstrip("/") + "/")
            or (carrier.pattern is not None and fnmatchcase(resource.name, carrier.pattern))
        )
        for carrier in finding.resources
    )


def _covers(leftover: LeftoverRow, carrier: Resource) -> bool:
    if leftover.kind != carrier.kind:
        return False
    if f"{leftover.name}/".startswith(carrier.name.rstrip("/") + "/"):
        return True
    if carrier.pattern and fnmatchcase(leftover.name, carrier.pattern):
        return True
    is_folded_folder = leftover.kind == "file" and leftover.files > 1
    return is_folded_folder and carrier.name.startswith(leftover.name.rstrip("/") + "/")
