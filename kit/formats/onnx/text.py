"""An ONNX model as text, for a reader of `repro.py`."""

from collections.abc import Iterator
from typing import Any


def exact_text(text: str, model: Any) -> str | None:
    """Return a model's text if ONNX parses it back with every number intact, or else None."""
    import onnx

    def numbers(message: Any) -> Iterator[object]:
        if isinstance(message, onnx.TensorProto):
            yield onnx.numpy_helper.to_array(message).tolist()
        elif isinstance(message, onnx.AttributeProto):
            yield message.f, list(message.floats), message.s
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from numbers(part)

    try:
        models = onnx.parser.parse_model(text), model
        parsed, original = (repr(list(numbers(one))) for one in models)
    except (onnx.parser.ParseError, ValueError, TypeError, RuntimeError):
        return None
    if parsed != original or onnx.printer.to_text(models[0]) != text:
        return None
    # The header goes on one line, so that it survives being quoted in Markdown.
    header, _, graph = text.partition("\n>\n")
    return f"{' '.join(header.split())} >\n{graph}"
