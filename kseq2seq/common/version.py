"""The version of the package, and of the files that it saves."""

__version__ = "0.1.0"

FORMAT_VERSION = 5
"""Raised when a saved model or checkpoint changes so that an older release cannot read it."""


def check_format(version: int, subject: str) -> None:
    """Refuses a file from a later release."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{subject} has format version {version}, and kseq2seq {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade to a newer kseq2seq."
        )
