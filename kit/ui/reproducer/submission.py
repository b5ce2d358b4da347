"""A report as the user entered it, with the inputs and options that belong to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import starmap, takewhile
from operator import eq
from pathlib import Path
from typing import Any

from kit.errors import InputError
from kit.formats.subject import Subject
from kit.semantics.input_files import is_array, parameters_for, read_array, read_sets
from kit.semantics.inputs import Inputs

PASTED = "The report"
_TITLE_CHARACTERS = 48
_MARKUP = re.compile(r"```|@|#\[|import |from \S+ import |class ")


@dataclass(frozen=True)
class Submission:
    """`trust` applies only to this exact content."""

    content: str | bytes = ""
    name: str = PASTED
    folder: Path | None = None
    choose: str | None = None
    trust: bool = False
    #: The inputs and the expected outputs, as typed.
    inputs: str = ""
    expected: str = ""
    #: Uploaded inputs by file name: some .npy arrays, or one file that overrides the typed ones.
    files: Mapping[str, bytes] = field(default_factory=dict)
    #: The fields of the form that the user changed.
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def source(self) -> tuple[object, ...]:
        """Everything that decides which program is read."""
        return self.content, self.name, self.folder, self.choose, self.trust

    @property
    def is_blank(self) -> bool:
        return not self.content or self.content.isspace()

    @property
    def entries(self) -> dict[str, Any]:
        """What the user added to the report, by the name of its field."""
        names = ("inputs", "files", "expected", "options")
        return {name: value for name in names if (value := getattr(self, name))}

    @property
    def title(self) -> str:
        if isinstance(self.content, bytes):
            return self.name
        lines = [line.strip() for line in self.content[:2000].splitlines() if line.strip()]
        telling = next((line for line in lines if not _MARKUP.match(line)), "".join(lines[:1]))
        title = telling.lstrip("# ") or "No text"
        return title[:_TITLE_CHARACTERS] + "…" * (len(title) > _TITLE_CHARACTERS)

    @property
    def overrides_typed_inputs(self) -> bool:
        return len(self.arrays) < len(self.files)

    @property
    def arrays(self) -> dict[str, bytes]:
        return {name: data for name, data in self.files.items() if is_array(name)}

    def is_mostly(self, text: str) -> bool:
        """Return whether the two texts begin and end alike, for half of the longer one."""
        if not isinstance(own := self.content, str):
            return False
        pairs = zip(own, text, strict=False), zip(own[::-1], text[::-1], strict=False)
        shared = sum(len(list(takewhile(bool, starmap(eq, end)))) for end in pairs)
        return 2 * shared >= max(len(own), len(text))

    def input_sets(self, program: Subject) -> tuple[tuple[Inputs, ...] | None, str]:
        """Return the user's inputs, if there are any, and words that say where they came from."""
        sets: Any = {}
        origins = []
        if self.overrides_typed_inputs:
            [(name, data)] = self.files.items()
            return _checked(program, read_sets(data, name), name), f"those in {name}"
        if self.inputs.strip():
            sets, origins = read_sets(self.inputs.encode(), "inputs"), ["those that you typed"]
        if self.files:
            if not isinstance(sets, dict):
                raise InputError("A .npy file can join only one set of typed inputs, by name.")
            arrays = {name: read_array(data, name) for name, data in self.files.items()}
            # A parameter that is typed has its value, unless a file is named after it.
            chosen = parameters_for(arrays, program.input_types, supplied=sets)
            sets = sets | {chosen[name]: array for name, array in arrays.items()}
            origins += [f"{parameter} from {name}" for name, parameter in chosen.items()]
        return _checked(program, sets, "inputs") if origins else None, ", ".join(origins)


def _checked(program: Subject, sets: Any, name: str) -> tuple[Inputs, ...]:
    try:
        return program.inputs(sets if isinstance(sets, list) else [sets])
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix('inputs: ')}") from None
