"""Run under TVM 0.19: writes a network's text, seeded inputs and real Relay's outputs."""

import re
import sys
from pathlib import Path

import numpy as np
import tvm
from tvm import relay
from tvm.relay import testing

NETWORKS = {
    "mlp": lambda: testing.mlp.get_workload(1),
    "resnet-18": lambda: testing.resnet.get_workload(num_layers=18),
    "mobilenet": lambda: testing.mobilenet.get_workload(),
    "squeezenet": lambda: testing.squeezenet.get_workload(),
    "lstm": lambda: testing.lstm.get_workload(iterations=3, num_hidden=8),
    "dcgan": lambda: testing.dcgan.get_workload(1),
}


def values_for(name, shape, dice):
    """Scaled so that activations neither vanish nor explode: a flat softmax would show nothing."""
    if "var" in name or "gamma" in name:
        return dice.uniform(0.8, 1.2, shape)
    spread = (2 / np.prod(shape[1:])) ** 0.5 if "weight" in name else 1 if "data" in name else 0.1
    return dice.normal(0, spread, shape)


def flattened(value):
    return [value.numpy()] if hasattr(value, "numpy") else [a for v in value for a in flattened(v)]


name, folder = sys.argv[1], Path(sys.argv[2])
module, _ = NETWORKS[name]()
dice = np.random.default_rng(0)
text = module.astext(show_meta_data=True)
(folder / "program.relay").write_text(text)
# Some parameters share a name, which the printer makes unique.
names = re.findall(r"%(\w+): ", text.partition("def @main")[2])
inputs = {
    name: values_for(name, param.checked_type.concrete_shape, dice).astype("float32")
    for name, param in zip(names, module["main"].params, strict=False)
}
np.savez(folder / "inputs.npz", **inputs)
run = relay.create_executor("vm", module, tvm.cpu(), "llvm").evaluate()
np.savez(folder / "outputs.npz", *flattened(run(*inputs.values())))
