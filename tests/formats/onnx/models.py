"""Small ONNX models, and their rows."""

import kit


def model_of(graph, opset=17):
    return kit.parse(f'<ir_version: 8, opset_import: ["" : {opset}]>\n{graph}')


def row_of(model, inputs=None, target="llvm-quick", **options):
    return kit.run(model, target, inputs, timed=False, **options).iloc[0]
