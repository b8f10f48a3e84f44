"""Write the publishable files of a run folder."""

from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from auditor.errors import AuditError
from auditor.presenting.boundary import Boundary
from auditor.presenting.building import build_report
from auditor.presenting.known import mark_known
from auditor.record.store import Record
from reports.document import Manifest, Report


def write_file(path: Path, text: str) -> None:
    """Whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    except OSError as error:
        raise AuditError(
            f"{path} cannot be written: {error.strerror}. Mend that, then run `audit report {path.parent}`."
        ) from None


def write_json(path: Path, document: BaseModel) -> None:
    write_file(path, document.model_dump_json(indent=1) + "\n")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Before the first attempt. The folder's record says what is secret."""
    with closing(Record(folder)) as record:
        write_json(folder / "manifest.json", Boundary.of_record(record).document(manifest))


def public_report(record: Record, include_output: bool | None = None) -> Report:
    """All that is rendered, written or returned to a program is made from this."""
    boundary = Boundary.of_record(record)
    report = boundary.report(build_report(record, include_output))
    mark_known(report, record, boundary)
    return report


def write_report(folder: Path, report: Report) -> None:
    """The files that every kind of run has."""
    from reports.graph import leakage_graph, to_dot, to_graphml
    from reports.html import render_html

    assert report.manifest is not None
    write_json(folder / "manifest.json", report.manifest)
    write_json(folder / "report.json", report)
    write_file(folder / "report.html", render_html(report))
    if report.hunt or report.watch:
        graph = leakage_graph(report)
        write_file(folder / "graph.graphml", to_graphml(graph))
        write_file(folder / "graph.dot", to_dot(graph))


def publish(record: Record, include_output: bool | None = None) -> Report:
    report = public_report(record, include_output)
    write_report(record.folder, report)
    if report.kind == "order":
        _publish_for_ci(record.folder, report)
    if report.kind == "certify":
        _publish_certificate(record.folder, report)
    return report


def _publish_for_ci(folder: Path, report: Report) -> None:
    from reports.junit import render_junit
    from reports.summary import render_order_summary

    write_file(folder / "junit.xml", render_junit(report))
    write_file(folder / "summary.md", render_order_summary(report))


def _publish_certificate(folder: Path, report: Report) -> None:
    from reports.card import card_of, render_card, render_summary
    from reports.junit import render_junit

    write_file(folder / "junit.xml", render_junit(report))
    write_file(folder / "summary.md", render_summary(report))
    if card := card_of(report):
        write_json(folder / "card.json", card)
        write_file(folder / "card.md", render_card(card))
