"""Word what an audit saw of state outside its machines, and what the suite must say about it."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from glob import escape

from auditor.model.history import Capabilities
from auditor.order.outside import can_be_waived, is_listener
from auditor.order.verdict import Reason
from probes.tracing.looks import UNTRACED
from reports.wording import listed


def outside_state_in_words(reason: Reason) -> str:
    names = list(reason.details)
    listeners = [name for name in names if is_listener(name)]
    files = [name for name in names if not is_listener(name) and name != UNTRACED]
    uses = []
    if listeners:
        uses.append(f"reached {listed(listeners, 3)}, which no process of theirs serves")
    if files:
        uses.append(f"read {listed(files, 3)}, which outlives each start of the harness")
    if uses:
        sentences = [f"Tasks {', and '.join(uses)}. So no attempt is known to have been alone."]
    else:
        sentences = ["A trace of the harness was incomplete, so what it keeps on this host is not known."]
    sentences.append(how_to_declare(names))
    if any(map(can_be_waived, listeners)):
        sentences.append(
            "To leave other hosts out of the audit, give each task that reaches one "
            '`waive = { network = "your reason" }`.'
        )
    return " ".join(sentences)


def how_to_declare(names: Sequence[str] = ()) -> str:
    """The block is given as one line of TOML, since a reason is shown as one line."""
    keys = 'name = "outside", reset = "./reset-it", dump = "./dump-it"'
    if names:
        keys += f", covers = {json.dumps(_globs(names), ensure_ascii=False)}"
    advice = (
        f"Add this at the top of the suite file, with your own commands: `shared = [{{ {keys} }}]`. "
        "If the file has a [[shared]] block already, add another with those keys and a name of its own."
    )
    if names:
        advice += " If no task can change it, as with a model's API, leave out reset and dump."
    return advice


def _globs(names: Sequence[str]) -> list[str]:
    """They match every name. Several files in a folder beside the suite file are given as that folder."""
    folders = [name.rpartition("/")[0] for name in names]
    counts = Counter(folders)
    globs = (
        f"{escape(folder)}/*" if folder.startswith("./") and counts[folder] > 1 else name
        for name, folder in zip(names, folders, strict=True)
    )
    return list(dict.fromkeys(globs))


def outside_blind_spots(capabilities: Capabilities) -> Iterator[str]:
    yield (
        "State outside the machine is reset and dumped only where a [[shared]] block declares it. "
        "Another host is noticed only through a trace or an allow-list, and a well-known package registry "
        "or model API is taken to keep nothing."
    )
    if capabilities.network_waived:
        yield (
            f"The suite waives `network` for {listed(capabilities.network_waived, 3)}, "
            "so what other hosts keep for those tasks was not audited."
        )
