"""Which labels mean noise, in files and in Python alike."""

import re
from numbers import Number
from typing import Any

_NEGATIVE = re.compile(r"-\d+(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)


def is_noise(label: Any) -> bool:
    """Tell whether a label is a negative whole number, or text that spells one.

    scikit-learn's HDBSCAN gives -1 to noise, -2 to rows with infinity and -3 to rows with NaN.
    """
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if not isinstance(label, str):
        return isinstance(label, Number) and bool(getattr(label, "real", 0) < 0)
    text = label.strip().replace("\N{MINUS SIGN}", "-")
    return bool(_NEGATIVE.fullmatch(text)) and float(text) < 0 and float(text).is_integer()
