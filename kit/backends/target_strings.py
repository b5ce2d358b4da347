"""Parsing of the target strings that TVM accepted before 0.25."""

import re


def parsed_target(text: str) -> dict[str, object]:
    """Convert a string such as "llvm -mcpu=skylake" to a target dictionary."""
    kind, *options = re.split(r"\s+-+", text.strip())
    pairs = (option.partition("=") for option in options)
    return {"kind": kind} | {key: _option(key, value) for key, _, value in pairs}


def _option(key: str, value: str) -> object:
    if key in ("mattr", "keys"):
        return value.split(",")
    return int(value) if value.isdecimal() else value or True
