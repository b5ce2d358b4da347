"""What a dead process's status and log say of its end."""

import re
import signal

from kit.runner.worker import SEGFAULT_BANNER

#: In TVM's backtrace, the innermost frame comes first. Its general-purpose layers say little.
_OWN_FRAME = re.compile(r", line \d+, in (?:[\w:]+ )?(tvm::(?!ffi::)[\w:~]+)[(<]")
_PLACE = re.compile(r" in (tvm::[\w:~]*\w)")


def describe_status(status: int) -> str:
    if -status in signal.Signals.__members__.values():
        return f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
    return f"Exit status {status}"


def describe_death(status: int, log: str) -> str:
    """The signal, TVM's function that it struck in if that is known, and the last words."""
    printed, _, backtrace = log.partition(SEGFAULT_BANNER)
    message = describe_status(status)
    if frame := _OWN_FRAME.search(backtrace):
        message += f" in {frame[1]}"
    if last_words := [line for line in printed.strip().splitlines() if ": Warning: " not in line]:
        message += f": {last_words[-1].strip()}"
    return message


def split_death(message: str) -> tuple[str, str, str]:
    """The three parts of `describe_death`'s message. The last two may be empty."""
    ending, _, last_words = message.partition(": ")
    place = _PLACE.search(ending)
    return _PLACE.sub("", ending), place[1] if place else "", last_words
