"""What the user has typed into the editor. Each edited program is kept under its own name."""

import re
from collections import deque
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from kit.errors import InputError
from kit.formats.relay.program import Program
from kit.ir.span import ProgramError
from kit.ui.base.listings import to_utf16
from kit.ui.programs.editor_text import EditorText, Hidden
from kit.ui.programs.source import ProgramSource

#: How many programs the view may be behind the kernel when the user starts to type.
_RECENT = 8
_EDITED = re.compile(r" edited( \d+)?$")


class Draft:
    """A program in the editor. While the text has an error, `source` is its last good version."""

    def __init__(self, source: ProgramSource) -> None:
        self.id = uuid4().hex
        self.source = source
        #: The draft's entry in the menu, which is empty until it is edited.
        self.name = ""
        self.error: ProgramError | None = None
        self._typed: str | None = None

    @property
    def text(self) -> str:
        return self.source.document.text if self._typed is None else self._typed

    def revise(self, text: str) -> None:
        self._typed = text
        # If the parser itself fails, the last good version must still not pass for this text.
        self.error = ProgramError("the kit failed to read this text")
        try:
            document = EditorText.parse(text, self.name, self.source.document.hidden)
        except ProgramError as error:
            self.error = error
        else:
            self.source, self.error = ProgramSource(document.program, edit=document), None

    def checked(self, consequence: str) -> ProgramSource:
        """Return the program that the text describes. Raises `InputError` if there is none."""
        if not self.error:
            return self.source
        place = f" on line {self.error.span.line}" if self.error.span else ""
        raise InputError(f"The Relay text has an error{place}, {consequence}: {self.error.reason}")

    def describe_error(self) -> dict[str, Any]:
        """Return the error's reason and line, and the range to underline on that line."""
        if not self.error:
            return {}
        if not (span := self.error.span):
            return {"reason": self.error.reason}
        end = span.start + len(self.text[span.start : span.end].partition("\n")[0])
        underlined = [to_utf16(self.text, span.start), to_utf16(self.text, end)]
        return {"reason": self.error.reason, "line": span.line, "range": underlined}

    def saved(self) -> str:
        document = self.source.document
        return document.hidden.added_to(self.text) if self.error else document.saved()


class Drafts:
    def __init__(self) -> None:
        #: The edited drafts, by name.
        self.edited: dict[str, Draft] = {}
        self._recent: deque[Draft] = deque(maxlen=_RECENT)
        self._recovered: set[str] = set()

    def showing(self, source: ProgramSource) -> Draft:
        """Return a draft that holds exactly `source`, without disturbing any later edit of it."""
        for draft in self.edited.values():
            if draft.source.program is source.program and source.edit and not draft.error:
                return draft
        draft = Draft(source)
        if source.edit:
            self._keep(draft, source.program.name)
        return draft

    def offer(self, draft: Draft) -> None:
        """Note that the view has this draft's text, so that an edit of it may arrive."""
        if draft not in self._recent:
            self._recent.append(draft)

    def to_edit(self, draft_id: str) -> Draft:
        known = (draft for draft in (*self._recent, *self.edited.values()) if draft.id == draft_id)
        if (draft := next(known, None)) is None:
            draft = _blank(Hidden())
            draft.id = draft_id
        if not draft.name:
            self._keep(draft, draft.source.program.name)
        return draft

    def recover(self, origin: str, text: str, hidden: str) -> Draft | None:
        """Keep a text that the browser still holds from another kernel, unless it is known."""
        if text in self._recovered or any(text == draft.text for draft in self.edited.values()):
            return None
        self._recovered.add(text)
        draft = _blank(Hidden.read(hidden))
        self._keep(draft, origin)
        draft.revise(text)
        return draft

    def _keep(self, draft: Draft, origin: str) -> None:
        stem = Path(_EDITED.sub("", origin)).stem.replace("<text>", "program")
        names = (
            f"{stem} edited {number}" if number > 1 else f"{stem} edited" for number in count(1)
        )
        draft.name = next(name for name in names if name not in self.edited)
        self.edited[draft.name] = draft


def _blank(hidden: Hidden) -> Draft:
    program = Program.from_text("def @main() { () }")
    return Draft(ProgramSource(program, edit=EditorText("", program, {}, hidden)))
