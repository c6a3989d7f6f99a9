"""The error whose message is all that a user needs to see."""


class PipelineError(Exception):
    """Bad input or a failed run. The command line prints the message, without a traceback."""
