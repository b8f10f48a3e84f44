"""The tasks whose tests never ran. Their zeros say nothing, so no check may rest on them."""

from collections.abc import Iterator

from auditor.certify.certification import Certification
from auditor.certify.remarks import Remark
from auditor.model.lanes import Attempt
from auditor.scoring.logs import MISSING_TOOL

_REMEDY = "Put what the verifier installs into the image, or give it the network that it needs."


def is_untested(attempt: Attempt) -> bool:
    return attempt.untested not in ("", MISSING_TOOL)


def remark_on(attempt: Attempt) -> Remark:
    text = f"The tests of {attempt.task} never ran: the verifier's output shows {attempt.untested}."
    return Remark("unknown", "the tests never ran", text, [attempt.task], remedy=_REMEDY)


def remarks(certification: Certification) -> Iterator[Remark]:
    """A task that passed once has tests that can run."""
    attempts = [it for it in certification.attempts_so_far() if it.stand_in != "inspector"]
    passed = {it.task for it in attempts if it.outcome == "pass"}
    yield from map(
        remark_on, {it.task: it for it in attempts if is_untested(it) and it.task not in passed}.values()
    )
