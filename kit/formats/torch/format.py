"""PyTorch as a format."""

import base64
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from kit.errors import NeedsTrust
from kit.formats.common.found import FoundProgram, Request
from kit.formats.format import Reducible
from kit.formats.imported import ImportedFormat
from kit.formats.model_calls import ModelCalls
from kit.formats.torch.archives import is_exported, with_plain_containers
from kit.formats.torch.calls import DecomposedCalls
from kit.formats.torch.eager import need_torch
from kit.formats.torch.edits import TorchCandidate
from kit.formats.torch.model import TorchModel
from kit.formats.torch.samples import TorchSampler
from kit.formats.torch.watching import CallWatcher
from kit.formats.watching import Watcher
from kit.semantics.inputs import Inputs


class TorchFormat(ImportedFormat):
    name = "torch"
    description = "a PyTorch model saved as .pt2"
    subjects = (TorchModel,)
    sampler = TorchSampler()
    text_file, text_is_code = "program.py", True
    converter_probe = "kit.formats.torch.converter_probe"

    def from_text(self, text: str, name: str) -> TorchModel:
        need_torch(f"{name} is a PyTorch model, which")
        return TorchModel.of(text, name).with_example()

    def calls(self, program: TorchModel, inputs: Inputs) -> ModelCalls | None:
        graph = program.decomposed()
        return DecomposedCalls(graph, inputs, program.name) if graph else None

    def read_file(self, content: bytes, name: str, folder: Path | None) -> FoundProgram | None:
        if not is_exported(content, name):
            return None
        return FoundProgram("model", 0, "", partial(_model, content, name))

    def read_captured(self, text: str, name: str) -> FoundProgram:
        return FoundProgram("model", 0, text, partial(_model, base64.b64decode(text), name))

    def reducible(
        self, program: TorchModel, input_sets: Sequence[Inputs], hints: Collection[str], name: str
    ) -> Reducible:
        start = TorchCandidate.of(program, input_sets[0] or program.example)
        return Reducible(start, lambda candidate: candidate.model(name))

    def watcher(self, program: TorchModel, inputs: Inputs) -> Watcher:
        return CallWatcher(program, inputs)


def _model(content: bytes, name: str, request: Request) -> TorchModel:
    need_torch(f"{name} is a PyTorch model, which")
    if not request.trust:
        why = f"{name} is a PyTorch model. Loading one unpickles it, which can run any code"
        raise NeedsTrust(why, f"torch.export.load({name!r})")
    return TorchModel.of(with_plain_containers(content, name), name, request.check_cancel)
