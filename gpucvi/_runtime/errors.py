"""The exceptions that gpucvi defines."""


class UndefinedScoreError(ValueError):
    """An index has no value for this partition; the message gives the cause."""


class TooLargeError(MemoryError, ValueError):
    """The input is past what fits; the message gives the size and the way out."""


class TooFewRowsError(ValueError):
    """A clusterer's option counts more rows, or distinct rows, than the data has."""
