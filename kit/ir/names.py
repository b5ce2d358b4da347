"""Variable names that TVM's Relay parser accepts."""

import re
from collections.abc import Iterable

_KEYWORD = re.compile("def|else|extern|fn|free_var|if|let|match|type|ref|ref_read|ref_write")


def identifier(hint: str) -> str:
    name = re.sub(r"\W", "_", hint, flags=re.ASCII)
    if not name or name[0].isdigit():
        return f"v{name}"
    return f"{name}_" if _KEYWORD.fullmatch(name) else name


class NameSupply:
    """A source of unique names: `x`, then `x_1`, `x_2`, and so on."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._last_suffix = dict.fromkeys(taken, 0)

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._last_suffix:
            self._last_suffix[hint] += 1
            name = f"{hint}_{self._last_suffix[hint]}"
        self._last_suffix[name] = 0
        return name
