"""Programs for workers. They import nothing from the kit, and keep to older Pythons."""

from pathlib import Path

_FUTURE = "from __future__ import annotations\n"


def probe(*names: str) -> str:
    """These files, as one script."""
    texts = (Path(__file__).with_name(f"{name}.py").read_text("utf-8") for name in names)
    return _FUTURE + "\n".join(text.replace(_FUTURE, "") for text in texts)
