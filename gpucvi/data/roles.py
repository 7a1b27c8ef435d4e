"""Telling measurements from the columns that only name, count or classify the rows."""

import re
from typing import Any

import numpy as np

_THINGS = (
    "account|auction|case|cell|client|cust|customer|doc|employee|image|invoice|item|line|member|"
    "movie|obj|object|obs|order|participant|passenger|patient|person|phone|postal|product|record|"
    "row|sample|sample ?code|serial|session|store|student|subject|ticket|transaction|user|zip"
)
# Names are matched as whole words, so that "width", "humid" and "heat index" stay measurements.
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uuid|guid|identifier)|id .*|({_THINGS}) ?(id|no|nr|num|number|code|key|index)"
)
# What pandas and R call an index that has no name. It repeats where frames were joined or sampled.
_INDEX = re.compile(r"unnamed 1|Unnamed: 0(\.\d+)*|level_0|__index_level_\d+__|\.\.\.1")
_ROW_NAME = re.compile(rf"#|unnamed|index|idx|key|no|nr|{_THINGS}")
_CLASS = re.compile(r"(class|label|target)(es|s)?")
_KIND = re.compile(
    r"(.* )?(class|classes|labels?|target|cluster|category|species|truth)( (code|encoded|num))?"
    r"|group|type|outcome|diagnosis|y (true|pred)|run|partition|clustering|(seurat )?clusters"
    r"|.* snn res|(leiden|louvain|k ?means|h?dbscan)( (k|r|res))?"
)
_DATE = re.compile(
    r"\b(dates?|datetime|timestamp|dob|birth(day|date)|created|updated|when|datum|fecha)\b"
)
# A spreadsheet stores a date as the days since DAY_ZERO, and shows those if it loses the format.
DAY_ZERO = np.datetime64("1899-12-30")
_DAYS_1920_TO_2050, _DAYS_2000_TO_2040 = (7306, 54789), (36526, 51136)
_MOST_CLASSES = 100
_FEWEST_COUNTED = 10
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?")  # among numbers
_WRITTEN_TIME = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d(:[\d.]+)?)([ T].*)?|(19|20)\d\d-(0\d|1[012])"
)
_LATITUDE, _LONGITUDE = r"\b(lat|latitude)\b", r"\b(lon|lng|long|longitude)\b"
GLANCE = 64  # rows that settle most questions, so that a long column is rarely scanned


def reason_by_name(name: str) -> str | None:
    """Say why a column is left out whatever it holds; None if that depends on its values."""
    return "class column" if _CLASS.fullmatch(name.lower()) else None


def is_identifier_name(name: str) -> bool:
    """Tell whether a heading is that of an identifier."""
    return _IDENTIFIER.fullmatch(_words(name)) is not None


def is_index_name(name: str) -> bool:
    """Tell whether a heading is one that stands for a data frame's unnamed index."""
    return _INDEX.fullmatch(name) is not None


def reason_by_values(name: str, values: np.ndarray) -> str | None:
    """Say why a column of numbers is no measurement; None if it is one."""
    if np.isnan(values[:GLANCE]).any() or not _varies(values[:GLANCE]):
        present = values[~np.isnan(values)]
        if len(present) == 0:
            return "empty"
        if not _varies(present):
            return "constant"
    words = _words(name)
    if _IDENTIFIER.fullmatch(words) and is_whole(values):
        return "identifier"
    if _DATE.search(words) and (
        _lies_in(values, *_DAYS_1920_TO_2050) or (words.split()[-1] == "date" and is_whole(values))
    ):
        return "dates or times"
    if counts_rows(values[:GLANCE]) and counts_rows(values):
        return "row numbers"
    # "NO" is also nitric oxide, and "index" a measurement, but those repeat or have fractions.
    if _ROW_NAME.fullmatch(words) and _tells_rows_apart(values) and is_whole(values):
        return "identifier"
    if is_index_name(name):  # even with fractions: R names the copies of row 7 "7.1" and "7.2"
        return "identifier"
    if _KIND.fullmatch(words) and is_whole(values) and len(np.unique(values)) <= _MOST_CLASSES:
        return "class column"
    return None


def reason_by_levels(name: str, levels: list[str], counts: np.ndarray, ordered: bool) -> str | None:
    """Say why a column of text or categories, with these counts, is none to cluster by."""
    words, n_rows = _words(name), int(counts.sum())
    present = [level for level, count in zip(levels, counts, strict=True) if count]
    # "Valid ID" may be yes or no.
    if (_IDENTIFIER.fullmatch(words) and len(present) > 2) or is_index_name(name):
        return "identifier"
    if _KIND.fullmatch(words) and len(present) <= _MOST_CLASSES:
        return "class column"
    if ordered or not present:
        return None
    some = present[:GLANCE]
    if sum(_WRITTEN_TIME.fullmatch(level) is not None for level in some) > 0.8 * len(some):
        return "dates or times"
    is_prose = np.median([level.count(" ") for level in some]) >= 3
    if len(present) > max(n_rows / 2, 2):
        return "free text" if is_prose else "identifier"
    # Pooling the rare levels would leave little but the pool.
    if len(present) > _MOST_CLASSES and np.sort(counts)[-_MOST_CLASSES:].sum() < n_rows / 2:
        return "free text" if is_prose else "too many categories"
    return None


def find_coordinates(names: list[str]) -> list[tuple[int, int]]:
    """Pair each latitude with its longitude, such as "pickup_lat" with "pickup_lon"."""
    norths, easts = (
        {
            re.sub(pattern, "", words) + re.sub(r"\D", "", name): place
            for place, name in enumerate(names)
            if re.search(pattern, words := _words(name))
        }
        for pattern in (_LATITUDE, _LONGITUDE)
    )
    return [(place, easts[rest]) for rest, place in norths.items() if rest in easts]


def starts_as_measurement(name: str, column: Any) -> bool:
    """Tell from the first rows that `reason_by_values` has none: they vary, and have fractions."""
    head = np.asarray(column[:GLANCE])
    fractions = bool(np.isfinite(head).all()) and _varies(head) and not is_whole(head)
    return fractions and not _DATE.search(_words(name)) and not is_index_name(name)


def starts_as_entry(name: str, column: Any) -> bool:
    """Tell from the first rows that a numbered column of an array is neither empty nor a count."""
    numbered = name.isdecimal() and isinstance(column, np.ndarray)
    return numbered and not np.isnan(column[0]) and not counts_rows(column[:GLANCE])


def may_be_days(values: np.ndarray) -> bool:
    """Tell whether numbers could all be recent dates. Round ones are rather sums of money."""
    return all(
        _lies_in(part, *_DAYS_2000_TO_2040) and is_whole(part) for part in (values[:GLANCE], values)
    ) and bool((values % 10 > 0).any())


def _words(name: str) -> str:
    """Spell a heading as lower-case words: "CustomerID_2" gives "customer id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+|^#$", spaced)).lower()


def _varies(values: np.ndarray) -> bool:
    return bool((values != values[0]).any())


def is_whole(values: np.ndarray) -> bool:
    """Tell whether no value has a fraction."""
    return values.dtype.kind != "f" or np.array_equal(values, np.rint(values), equal_nan=True)


def _lies_in(values: np.ndarray, low: int, high: int) -> bool:
    return not ((values < low) | (values > high)).any()


def _tells_rows_apart(values: np.ndarray) -> bool:
    """Tell whether values are distinct, or count up and restart, as those of joined frames do."""
    return bool(np.mean(np.diff(values) == 1) > 0.8) or len(np.unique(values)) == len(values)


def counts_rows(values: np.ndarray) -> bool:
    """Tell whether values run 0, 1, 2, ... or 1, 2, 3, ... for too long to do so by chance."""
    if not len(values) or values[0] not in (0, 1):
        return False
    present = values[~np.isnan(values)]  # an empty row has no number
    return len(present) >= _FEWEST_COUNTED and bool((np.diff(present) == 1).all())
