"""The exceptions that gpucvi defines."""


class UndefinedScoreError(ValueError):
    """An index has no value for this partition; the message gives the cause."""
