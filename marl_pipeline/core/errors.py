"""The error whose message is all that a user needs to see, and tests for common causes."""

import errno

from marl_pipeline.core.credentials import without_credentials


class PipelineError(Exception):
    """Bad input or a failed run. The command line prints the message, without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))  # it may quote a library, which quotes its address


class UnnamedPlugIn(PipelineError):
    """A saved policy needs code that the user has not named."""


def check_format(source: object, stored: object, known: int, oldest: int | None = None) -> None:
    """Refuse stored data whose `format_version` this release does not read."""
    found = stored.get("format_version") if isinstance(stored, dict) else None
    if found not in range(oldest or known, known + 1):
        raise PipelineError(
            f"{source} has format version {found}, and this marl-pipeline reads version {known}. "
            "If it is newer, upgrade marl-pipeline."
        )


def is_disk_full(error: BaseException) -> bool:
    """shutil's copies report their errors as text."""
    causes = errno.ENOSPC, errno.EDQUOT
    return isinstance(error, OSError) and any(f"[Errno {cause}]" in str(error) for cause in causes)


def is_out_of_memory(error: BaseException) -> bool:
    """torch raises a RuntimeError, on the CPU and on a GPU."""
    words = "can't allocate memory", "out of memory", "not enough memory"
    if isinstance(error, RuntimeError):
        return any(phrase in str(error).lower() for phrase in words)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


OUT_OF_MEMORY = (
    "ran out of memory. Lower compute.workers, or the learner's parallel_scenes, rollout_steps, width or "
    "replay_capacity."
)
