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
    """A task that passed once has tests that can run. A wrong answer may keep them from running."""
    attempts = [
        attempt for attempt in certification.all_attempts() if attempt.stand_in not in ("inspector", "wrong")
    ]
    passed = {attempt.task for attempt in attempts if attempt.outcome == "pass"}
    never_ran = {
        attempt.task: attempt for attempt in attempts if is_untested(attempt) and attempt.task not in passed
    }
    yield from map(remark_on, never_ran.values())
