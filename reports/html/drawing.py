"""Lays the leakage graph out in three columns: sources, carriers, targets.

A task that is both a source and a target is drawn once in each column, so every wire runs left to right.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

import networkx as nx

from reports import wording
from reports.contacts import is_read, is_telling
from reports.document import Contact, Finding
from reports.text import printable, short_labels

SOURCE, CARRIER, TARGET = range(3)
BOX_WIDTH, BOX_HEIGHT, GUTTER = 296, 44, 66
_ROW_HEIGHT, _BAND_GAP = 52, 10
_LABEL_COLUMNS = 37
_ALIKE_TARGETS_SHOWN = 6
_MOST_CONTACTS_DRAWN = 16
# A box with a long fan of wires stays this near the top of the fan, where the reader starts.
_MOST_ROWS_BELOW_FIRST_WIRE = 3


@dataclass(eq=False)
class Box:
    column: int
    kind: str
    name: str
    findings: dict[str, Finding] = field(default_factory=dict)
    contacts: dict[int, Contact] = field(default_factory=dict)
    """By their place in the report."""
    y: float = 0
    label: str = ""

    @property
    def x(self) -> int:
        return self.column * (BOX_WIDTH + GUTTER)


@dataclass
class Wire:
    tail: Box
    head: Box
    findings: dict[str, Finding]
    contacts: dict[int, Contact]

    @property
    def path(self) -> str:
        start, end = self.tail.x + BOX_WIDTH, self.head.x - 7
        tail_y, head_y = self.tail.y + BOX_HEIGHT / 2, self.head.y + BOX_HEIGHT / 2
        bend = (start + end) / 2
        return f"M{start} {tail_y}C{bend} {tail_y} {bend} {head_y} {end} {head_y}"

    @property
    def arrowhead(self) -> str:
        return f"M{self.head.x - 1} {self.head.y + BOX_HEIGHT / 2}l-7 -4v8z"


@dataclass
class Drawing:
    boxes: list[Box]
    """In reading order, which is also the keyboard's."""
    wires: list[Wire]
    height: float
    residue: int
    """How many leftovers were folded away."""
    contacts: dict[int, Contact]
    """Those that are drawn."""
    folded_contacts: int
    width: int = 3 * BOX_WIDTH + 2 * GUTTER
    box_width: int = BOX_WIDTH
    box_height: int = BOX_HEIGHT
    gutter: int = GUTTER


def draw(graph: nx.DiGraph[str], ranked: list[Finding]) -> Drawing:
    """Each connected group of leaks is a band. Bands and targets follow the order of `ranked`.

    The most telling contacts come after them.
    """
    ranks = {finding.id: rank for rank, finding in enumerate(ranked)}
    unproved: dict[int, Contact] = {}
    for facts in graph.edges.values():
        unproved |= facts.get("contacts", {})
    telling = sorted(
        (place for place, contact in unproved.items() if is_telling(contact)),
        key=lambda place: (not is_read(unproved[place]), not unproved[place].attempts, place),
    )
    drawn = {place: unproved[place] for place in telling[:_MOST_CONTACTS_DRAWN]}
    columns = _columns(graph, drawn)

    def rank(box: Box) -> int:
        if box.findings:
            return min(ranks[finding] for finding in box.findings)
        return len(ranks) + min(map(telling.index, box.contacts))

    _fold_alike_targets(columns, sorted(columns, key=rank))
    order = {box: position for position, box in enumerate(sorted(columns, key=rank))}
    bands = [sorted(band, key=order.__getitem__) for band in nx.weakly_connected_components(columns)]
    boxes: list[Box] = []
    top = 0.0
    for band in sorted(bands, key=lambda band: order[band[0]]):
        top = _place(band, columns, top) + _BAND_GAP
        boxes += sorted(band, key=lambda box: (box.column, box.y))
    labels = short_labels((printable(box.name) for box in boxes), _LABEL_COLUMNS)
    for box in boxes:
        box.label = labels[printable(box.name)]
    wires = [
        Wire(tail, head, facts["findings"], facts.get("contacts", {}))
        for tail, head, facts in columns.edges(data=True)
    ]
    wires.sort(key=lambda wire: bool(wire.findings))  # where arrowheads meet, the proved one is on top
    height = max((box.y + BOX_HEIGHT for box in boxes), default=0)
    looked_at = {contact.resource.key for contact in drawn.values()}
    residue = sum(facts["residue"] and node not in looked_at for node, facts in graph.nodes.items())
    folded = len(unproved) - len(drawn) + graph.graph["harmless_contacts"]
    return Drawing(boxes, wires, height, residue, drawn, folded)


def _columns(graph: nx.DiGraph[str], drawn: dict[int, Contact]) -> nx.DiGraph[Box]:
    """The part of the graph that findings, and these contacts, run along."""
    columns: nx.DiGraph[Box] = nx.DiGraph()
    boxes: dict[tuple[int, str], Box] = {}

    def box(column: int, node: str, findings: dict[str, Finding], contacts: dict[int, Contact]) -> Box:
        facts = graph.nodes[node]
        found = boxes.setdefault((column, node), Box(column, facts["kind"], facts["label"]))
        found.findings |= findings
        found.contacts |= contacts
        return found

    for tail, head, facts in graph.edges(data=True):
        findings = {finding.id: finding for finding in facts["findings"]}
        contacts = {place: contact for place, contact in facts.get("contacts", {}).items() if place in drawn}
        if findings or contacts:
            column = CARRIER if graph.nodes[head]["kind"] == "task" else SOURCE
            ends = box(column, tail, findings, contacts), box(column + 1, head, findings, contacts)
            columns.add_edge(*ends, findings=findings, contacts=contacts)
    return columns


def _fold_alike_targets(columns: nx.DiGraph[Box], boxes: list[Box]) -> None:
    """Past the first few, targets that the same carriers hit in the same way share one box."""
    alike: dict[object, list[Box]] = defaultdict(list)
    for box in boxes:
        if box.column == TARGET and not box.contacts:
            ways = frozenset((finding.effect, finding.status) for finding in box.findings.values())
            alike[frozenset(columns.predecessors(box)), ways].append(box)
    for targets in alike.values():
        rest = targets[_ALIKE_TARGETS_SHOWN:]
        if len(rest) < 2:
            continue
        folded = Box(TARGET, "folded", f"and {wording.plural(len(rest), 'more target')}")
        for target in rest:
            folded.findings |= target.findings
            for carrier in columns.predecessors(target):
                columns.add_edge(carrier, folded)
                shared = columns.edges[carrier, folded].setdefault("findings", {})
                shared |= columns.edges[carrier, target]["findings"]
        columns.remove_nodes_from(rest)


def _place(band: list[Box], columns: nx.DiGraph[Box], top: float) -> float:
    """Stacks the targets, then sets each other box level with those it leads to. Returns the band's end."""

    def wanted(box: Box) -> float:
        heads = [head.y for head in columns.successors(box)] or [top]
        return min(fmean(heads), min(heads) + _MOST_ROWS_BELOW_FIRST_WIRE * _ROW_HEIGHT)

    for column in (TARGET, CARRIER, SOURCE):
        free = top
        for box in sorted((box for box in band if box.column == column), key=wanted):
            box.y = round(max(free, wanted(box)))
            free = box.y + _ROW_HEIGHT
    return max(box.y for box in band) + _ROW_HEIGHT
