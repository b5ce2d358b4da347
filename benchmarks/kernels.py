"""How long the reference takes over TVM's own kernels, at the sizes of real layers.

python -m benchmarks.kernels
"""

import time

import numpy as np
import pandas as pd

import kit
from kit.workers.environment import Environment
from kit.workers.pool import call_script

LEGALISE = """
def legalised(source):
    import tvm
    return tvm.relax.transform.LegalizeOps()(tvm.script.from_source(source)).script()
"""
LAYERS = [
    ("R.matmul(a, b)", (128, 128), (128, 128)),
    ("R.matmul(a, b)", (1024, 1024), (1024, 1024)),
    ("R.nn.conv2d(a, b, padding=1)", (1, 64, 56, 56), (64, 64, 3, 3)),
    ("R.nn.max_pool2d(a, 3, 2, 1)", (1, 64, 112, 112)),
    ("R.nn.softmax(a)", (12, 128, 128)),
    ("R.nn.layer_norm(a, b, b, -1)", (512, 768), (768,)),
    ("R.sum(a)", (4096, 1024)),
    ("R.argmax(a, axis=1)", (64, 1000)),
    ("R.argmax(a)", (1000, 1000)),
]


def measured(call: str, *shapes: tuple[int, ...]) -> dict[str, object]:
    named = dict(zip("ab", shapes, strict=False))
    parameters = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in named.items())
    source = kit.parse(f"@R.function\ndef main({parameters}):\n    return {call}").astext()
    module = kit.parse(call_script(Environment(), LEGALISE, "legalised", source=source))
    rng = np.random.default_rng(0)
    inputs = {name: rng.normal(size=shape).astype("float32") for name, shape in named.items()}
    start = time.process_time()
    expected = module.expected(inputs, lambda: None)
    return {
        "call": call,
        "shapes": " and ".join("×".join(map(str, shape)) for shape in shapes),
        "CPU seconds": round(time.process_time() - start, 2),
        "outcome": (expected.uncertainty or "judged") if expected else "gives up",
    }


if __name__ == "__main__":
    print(pd.DataFrame([measured(*layer) for layer in LAYERS]).to_string(index=False))
