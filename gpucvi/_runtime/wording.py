"""Wording that messages, summaries and pages share."""


def count(number: int, noun: str) -> str:
    """Write a number with its noun, such as "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
