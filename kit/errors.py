"""Errors that the user can fix. Any other exception is a bug in the kit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A bad program, file, setting or call. The message names the cause and the place."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of a traceback."""
        return str(self).splitlines()


class NoTvm(InputError):
    """The required TVM installation is missing or does not start. The program is not at fault."""


class Ambiguous(InputError):
    """A report contains several programs, and the user must choose one of `names`."""

    def __init__(self, problem: str, names: Sequence[str]) -> None:
        how = '--choose NAME (in Python, choose="NAME")'
        super().__init__(f"{problem}. Choose one of {', '.join(names)} with {how}")
        self.problem = problem
        self.names = tuple(names)


class Misspelt(InputError):
    """A module uses a name that no known release of TVM has. The message suggests a real one."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class NeedsTrust(InputError):
    """Continuing would run untrusted code. `what` describes it, and `code` holds a script."""

    def __init__(self, what: str, code: str = "") -> None:
        super().__init__(
            f"{what}. Nothing has been run. Read the code, and if you trust it to run with your"
            " permissions, pass --trust (in Python, trust=True)."
        )
        self.what = what
        self.code = code


@contextmanager
def located(place: str) -> Iterator[None]:
    """Prefix the message of any `InputError` with the place that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def os_errors(problem: str) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that states the problem, then the system's reason."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{problem}: {error.strerror}") from None
