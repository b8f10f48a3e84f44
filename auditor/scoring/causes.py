"""Name the cause of another harness's infra failure from its error's class or message."""

import re
from typing import NamedTuple

from reports.document import Cause


class Failure(NamedTuple):
    cause: Cause
    evidence: str
    """Never the whole message: it may hold a secret, and scores get published."""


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

# The agent's own doing: such a trial is graded like any other.
AGENT_ERRORS = frozenset(
    {
        "AgentTimeoutError",
        "NonZeroAgentExitCodeError",
        "ContextWindowExceededError",
        "OutputTokenExceededError",
        "ContextLengthExceededError",
        "OutputLengthExceededError",
        "AgentSafetyRefusalError",
        "ContentPolicyViolationError",
    }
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
_PHRASE = re.compile(
    "|".join(rf"\b(?P<{cause}>{phrases})\b" for cause, phrases in _PHRASES.items()), re.IGNORECASE
)
_LEADING_CLASS = re.compile(r"(?:\w+\.)*([A-Z]\w*(?:Error|Exception))\b")


def recognise(error_class: str, message: str) -> Failure | None:
    """The infra failure that an error shows, or None where it shows none that we know."""
    if error_class in _CAUSE_OF_CLASS:
        return Failure(_CAUSE_OF_CLASS[error_class], error_class)
    if match := _PHRASE.search(message):
        cause = next(cause for cause in _PHRASES if match[cause])
        return Failure(cause, f'{error_class or "the error"} says "{match[0]}"')
    return None


def failure_from_message(message: str) -> Failure:
    """For an error that is known only as text, which often begins with its class."""
    match = _LEADING_CLASS.match(message)
    error_class = match[1] if match else ""
    return recognise(error_class, message) or Failure("unknown", error_class or "an error was recorded")
