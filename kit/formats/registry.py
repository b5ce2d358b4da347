"""The formats that the kit reads. To add one, list it here."""

from kit.formats.format import Format
from kit.formats.imported import ImportedFormat
from kit.formats.onnx.format import OnnxFormat
from kit.formats.relay.format import RelayFormat
from kit.formats.subject import Subject
from kit.formats.torch.format import TorchFormat
from kit.formats.tvmscript.format import TvmScriptFormat

FORMATS: list[Format] = [RelayFormat(), TvmScriptFormat(), OnnxFormat(), TorchFormat()]
#: The formats of frameworks' models, by name.
MODEL_FORMATS = {known.name: known for known in FORMATS if isinstance(known, ImportedFormat)}


def text_file_of(name: str | None) -> str:
    """Return the file name for the stored text of a model in that format, or else of a program."""
    return MODEL_FORMATS[name].text_file if name in MODEL_FORMATS else "program.relay"


def format_of(program: Subject) -> Format:
    return next(known for known in FORMATS if isinstance(program, known.subjects))
