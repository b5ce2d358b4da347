"""The `// inputs:` comments in which a Relay file stores its input sets, one set per line."""

import json
import re
from collections.abc import Mapping, Sequence

from kit.ir.span import ProgramError, Source, Span
from kit.ops.tensor import Array
from kit.semantics.arrays import array_from_json, array_to_json
from kit.semantics.input_files import parse_json

_LINE = re.compile(r"^[ \t]*// inputs: (\{.*)$", re.MULTILINE)


def write_input_comment(input_sets: Sequence[Mapping[str, Array]], mark: str = "//") -> str:
    sets = ({name: array_to_json(array) for name, array in one.items()} for one in input_sets)
    return "\n".join(f"{mark} inputs: {json.dumps(inputs)}" for inputs in sets)


def read_input_comment(source: Source) -> tuple[dict[str, Array], ...]:
    input_sets = []
    for line in _LINE.finditer(source.text):
        try:
            entries = parse_json(line[1])
            input_sets.append({name: array_from_json(entry) for name, entry in entries.items()})
        except (ValueError, RecursionError) as error:
            reason = f"this input set is invalid ({error}); fix or delete the line"
            raise ProgramError(reason, Span(source, *line.span(1))) from None
    return tuple(input_sets)
