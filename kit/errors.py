"""The error that users can mend. Any other exception is a bug in the kit."""


class InputError(ValueError):
    """A bad program, file, setting or call. The message names the cause and the place."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback."""
        return str(self).splitlines()
