"""Wording that messages in several packages share."""


def quantity(count: int, noun: str) -> str:
    """Return "1 build" or "1,200 builds", for a noun whose plural adds an s."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
