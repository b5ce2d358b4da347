"""The errors that users can mend. Any other exception is a bug in the kit."""

from collections.abc import Sequence


class InputError(ValueError):
    """A bad program, file, setting or call. The message names the cause and the place."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback."""
        return str(self).splitlines()


class NoTvm(InputError):
    """The TVM that is needed does not start, or has gone. No program is to blame."""


class Ambiguous(InputError):
    """A report holds several programs. One of `names` must be chosen."""

    def __init__(self, problem: str, names: Sequence[str]) -> None:
        super().__init__(f"{problem}. Choose one with --choose (choose=): {', '.join(names)}")
        self.problem = problem
        self.names = tuple(names)


class NeedsTrust(InputError):
    """Going on would run a stranger's code. `what` says which, and `code` is it, if a script."""

    def __init__(self, what: str, code: str = "") -> None:
        super().__init__(
            f"{what}. Nothing has been run. Read it, and if you trust it to run with your rights,"
            " pass --trust (trust=True)."
        )
        self.what = what
        self.code = code
