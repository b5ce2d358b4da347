"""What the models of all frameworks share: each TVM imports them itself, and may do so wrongly."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from kit.backends.build import Build
from kit.errors import InputError
from kit.formats.common.found import Request
from kit.formats.common.paste import Paste
from kit.formats.format import Format
from kit.formats.forms import RELAX, Forms
from kit.formats.model_calls import ModelCalls
from kit.formats.sampling import Sampler
from kit.formats.subject import Subject
from kit.formats.tvmscript.finding import tvmscript_modules
from kit.ir.types import DTYPES
from kit.semantics.inputs import Inputs
from kit.workers.environment import Environment
from kit.workers.pool import call_script
from kit.workers.probes import TRACING, with_probe
from kit.workers.supervisor import Failure

_NO_PACKAGE = "No module named '{0}'|{0} is required|Unable to import {0}"
#: Exceptions whose class says that a feature is missing.
_MISSING = re.compile(r"(?:OpNotImplemented|OpAttributeUnImplemented|NotImplementedError)\b")
#: Exceptions that an importer raises on purpose. Python's TypeError and TVM's internal checks also
#: mention "support", but they indicate a bug in the importer.
_DELIBERATE = re.compile(r"(?:ValueError|AssertionError|OpAttributeInvalid|RuntimeError|TVMError):")
#: Wording that states a limit: what is supported, or what must be known at import time. An error
#: about the model itself, such as mismatched shapes, states neither.
_LIMIT = re.compile(
    r"\b(?:un)?support(?:s|ed)?\b(?! numpy)|\bnot (?:yet )?implemented|\bcannot handle|deprecated"
    r"|\b(?:requires?|must|only|expected to)\b.{0,30}\b(?:constant|static|known)"
    r"|\bconstant\b.{0,30}\brequired|\b(?:in|for|by) (?:the )?(?:Relax|Relay|ONNX) frontend"
    r"|unknown at compile time|unknown dtype `object`",
    re.IGNORECASE,
)


class ImportedModel(Subject):
    #: The framework's name, and that of the Python package which TVM's importer needs.
    framework: ClassVar[str]
    package: ClassVar[str]

    @property
    def why_unrunnable(self) -> str | None:
        names = [name for name, type_ in self.input_types.items() if type_.dtype not in DTYPES]
        return f"the dtype of the input {names[0]} is not supported" if names else None

    def imported(self, environment: Environment | None = None) -> str:
        """Return the model as TVMScript, by default from the kit's TVM. `kit.parse` accepts it."""
        environment = environment or Environment()
        script = self.script(Build({"kind": "llvm"}), [], environment.release)
        try:
            return str(call_script(environment, with_probe(TRACING, script), "parsed_text"))
        except Failure as failure:
            raise InputError(f"TVM cannot import {self.name}: {failure.message}") from None

    def as_relax(self, inputs: Inputs, environment: Environment | None = None) -> Subject | None:
        """Return the imported module with these inputs, or None if it cannot be read."""
        try:
            (imported,) = tvmscript_modules(Paste(self.imported(environment), self.name))
            module = imported.make(Request())
            renamed = dict(zip(module.input_types, inputs.values(), strict=False))
            return module.with_inputs(module.inputs(renamed))
        except InputError:
            return None

    def forms(self) -> Forms:
        return super().forms() | {RELAX: self.imported}

    def declared_gap(self, refusal: str) -> str | None:
        if re.search(_NO_PACKAGE.format(self.package), refusal):
            advice = "or run `relay-lab tvm add` again"
            return f"Install {self.package} in this TVM's Python environment, {advice}"
        gap = f"TVM's {self.framework} importer does not support this model"
        return gap if states_a_limit(refusal) else None


class ImportedFormat(Format, ABC):
    sampler: Sampler
    #: The file name for a model's `stored_text`, and whether reading that text runs it as Python.
    text_file: str
    text_is_code = False
    #: A probe whose `converters()` maps operators to the code of TVM's that converts them.
    converter_probe: str

    @abstractmethod
    def from_text(self, text: str, name: str) -> Subject:
        """Read a model's `stored_text`."""

    @abstractmethod
    def calls(self, program: Any, inputs: Inputs) -> ModelCalls | None:
        """Return the calls that TVM's importer converts, or None if they cannot be found."""

    def converted(self, program: ImportedModel, inputs: Inputs) -> Subject | None:
        return program.as_relax(inputs)


def states_a_limit(refusal: str) -> bool:
    """Whether an importer's error says that a feature is missing. Any other may be a bug."""
    return bool(_MISSING.match(refusal) or (_DELIBERATE.match(refusal) and _LIMIT.search(refusal)))
