"""ONNX as a format."""

import base64
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from kit.formats.common.found import FoundProgram, Request
from kit.formats.common.paste import Paste
from kit.formats.format import Reducible
from kit.formats.imported import ImportedFormat
from kit.formats.model_calls import ModelCalls
from kit.formats.onnx.calls import NodeCalls
from kit.formats.onnx.edits import OnnxCandidate
from kit.formats.onnx.finding import is_onnx, model_from_bytes, models_in
from kit.formats.onnx.model import OnnxModel
from kit.formats.onnx.samples import OnnxSampler
from kit.formats.onnx.watching import ModelWatcher
from kit.formats.subject import Subject
from kit.formats.watching import Watcher
from kit.semantics.inputs import Inputs


class OnnxFormat(ImportedFormat):
    name = "onnx"
    description = "an ONNX model"
    subjects = (OnnxModel,)
    sampler = OnnxSampler()
    text_file = "program.onnxtxt"
    converter_probe = "kit.formats.onnx.converter_probe"

    def from_text(self, text: str, name: str) -> Subject:
        [found] = self.find(Paste(text, name))
        return found.make(Request())

    def calls(self, program: OnnxModel, inputs: Inputs) -> ModelCalls:
        return NodeCalls(program, inputs)

    def read_file(self, content: bytes, name: str, folder: Path | None) -> FoundProgram | None:
        if not is_onnx(content, name):
            return None
        return FoundProgram("model", 0, "", lambda _: model_from_bytes(content, name, folder))

    def find(self, paste: Paste) -> Iterable[FoundProgram]:
        return models_in(paste)

    def read_captured(self, text: str, name: str) -> FoundProgram:
        content = base64.b64decode(text)
        return FoundProgram("model", 0, text, lambda _: model_from_bytes(content, name, None))

    def reducible(
        self, program: OnnxModel, input_sets: Sequence[Inputs], hints: Collection[str], name: str
    ) -> Reducible:
        def realise(candidate: OnnxCandidate) -> Subject:
            model = OnnxModel.of(candidate.model(), name)
            inputs = dict(zip(model.input_types, candidate.inputs, strict=True))
            return replace(model, input_sets=(inputs,))

        return Reducible(OnnxCandidate.of(program.proto, input_sets[0]), realise)

    def watcher(self, program: OnnxModel, inputs: Inputs) -> Watcher:
        return ModelWatcher(program, inputs)
