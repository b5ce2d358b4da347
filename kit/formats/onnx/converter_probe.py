"""A probe that says which class of TVM's ONNX importer converts each operator."""

from __future__ import annotations


def converters() -> dict[str, str]:
    """Name the base class where there is one, since it holds the code that operators share."""
    from tvm.relax.frontend.onnx.onnx_frontend import OnnxOpConverter, _get_convert_map

    return {
        operator: converter.__mro__[converter.__mro__.index(OnnxOpConverter) - 1].__name__
        for operator, converter in _get_convert_map().items()
    }
