"""Name the cause of another harness's infra failure from its error's class or message."""

import re
import unicodedata
from typing import NamedTuple

from click import unstyle

from reports.document import Cause, Ending


class Failure(NamedTuple):
    cause: Cause
    evidence: str
    """A class or a known phrase, never the whole message: that may hold a secret, and scores are public."""


_CLASSES: dict[Cause, str] = {
    "oom": "SandboxLikelyOutOfMemoryError MemoryLimitExceededError MemoryError",
    "setup_failed": """EnvironmentStartTimeoutError SandboxBuildFailedError AgentSetupTimeoutError
        HealthcheckError AddTestsDirError ServiceOperationsUnsupportedError VercelScopeError DspyImportError
        MissingExtraError""",
    "machine_died": "SSHAccessError GKEExecStreamClosedError GKEPodNotFoundError RuntimeRequestError",
    "test_timeout": "VerifierTimeoutError",
    "no_reward": """RewardFileNotFoundError RewardFileEmptyError VerifierOutputParseError
        DownloadVerifierDirError RegradeError""",
    "api_error": """ApiError ApiRateLimitError ApiInternalServerError ApiOverloadedError
        ApiConnectionClosedError ApiResponseStalledError UnknownApiError NetworkConnectionError
        ApiConnectionError ApiUsageLimitError RateLimitError InternalServerError ServiceUnavailableError
        APIConnectionError APIError APIStatusError APITimeoutError Timeout UnsupportedModelParametersError
        BadRequestError UnprocessableEntityError UnsupportedParamsError APIResponseValidationError
        BudgetExceededError AgentAuthenticationError ModelNotFoundError ApiProviderResourceNotFoundError
        AuthenticationError PermissionDeniedError NotFoundError""",
    "unknown": "CancelledError",
}
_CAUSE_OF_CLASS = {name: cause for cause, names in _CLASSES.items() for name in names.split()}

# These errors are the agent's own doing, so such a trial is graded like any other.
AGENT_ENDINGS: dict[str, Ending] = {
    "AgentTimeoutError": "agent_timeout",
    "NonZeroAgentExitCodeError": "agent_crashed",
    "ContextWindowExceededError": "agent_limit",
    "OutputTokenExceededError": "agent_limit",
    "ContextLengthExceededError": "agent_limit",
    "OutputLengthExceededError": "agent_limit",
    "AgentSafetyRefusalError": "wrong_answer",
    "ContentPolicyViolationError": "wrong_answer",
}
# OpenHands reports its limits in these words.
AGENT_LIMIT = re.compile(
    r"reached maximum (iteration|budget)|stuck in a loop|AgentStuckInLoop", re.IGNORECASE
)

# Exit status 137 is not here: a timeout's kill gives it too.
_PHRASES: dict[Cause, str] = {
    "oom": r"out[ _]of[ _]memory|oom(?:[ _-]?kill(?:ed)?)?|cannot allocate memory",
    "disk_full": r"no space left on device|disk quota exceeded",
    "pid_limit": r"fork: (?:retry: )?resource temporarily unavailable|can't start new thread|cannot fork",
    "api_error": r"rate[\s_-]?limit(?:ed|error)?|too many requests|overloaded_error|invalid api key",
    "machine_died": r"no such container|container (?:is not running|died)",
    "setup_failed": r"(?:sandbox|container|environment) failed to start|pull access denied",
}
# These are enough to name a failure, but not to take away a reward that was earned in spite of one.
_WEAKER_PHRASES: dict[Cause, str] = {
    "api_error": r"(?:error code|status code|api error|http(?: error| status)?)\W{1,3}(?:40[12]|429|5\d\d)"
    r"|(?:insufficient|more|out of) (?:credits?|quota|balance)|insufficient_quota|payment required"
    r"|credit balance is too low|model call failed|model is overloaded",
    "command_timeout": r"command timed out",
}
_LEADING_CLASS = re.compile(r"(?:\w+\.)*([A-Z]\w*(?:Error|Exception))\b")


def recognise_class(error_class: str) -> Failure | None:
    return Failure(_CAUSE_OF_CLASS[error_class], error_class) if error_class in _CAUSE_OF_CLASS else None


def recognise(error_class: str, message: str, has_reward: bool = False) -> Failure | None:
    """The infra failure that an error shows, or None where it shows none that we know."""
    if error_class == "AssertionError":  # it may quote any error
        return None
    if failure := recognise_class(error_class):
        return failure
    # Text that was copied from a web page may have no-break spaces.
    plain = unicodedata.normalize("NFKC", unstyle(message))
    known_phrases = list(_PHRASES.items())
    if not has_reward:
        known_phrases += _WEAKER_PHRASES.items()
    # The table's order decides, so a kill for resources wins wherever it stands in the message.
    for cause, phrases in known_phrases:
        if match := re.search(rf"\b(?:{phrases})\b", plain, re.IGNORECASE):
            return Failure(cause, f'{error_class or "the error"} says "{match[0]}"')
    return None


def class_of(message: str) -> str:
    """The name of the exception class with which a message begins, or an empty string."""
    match = _LEADING_CLASS.match(unstyle(message))
    return match[1] if match else ""


def failure_from_message(message: str, has_reward: bool = False) -> Failure:
    error_class = class_of(message)
    return recognise(error_class, message, has_reward) or Failure(
        "unknown", error_class or "an error was recorded"
    )
