"""Prints what TVM this Python has, as JSON. A program by itself, like `worker.py`."""

import importlib.util
import json


def main() -> None:
    import numpy
    import tvm
    from tvm import relax

    # A build from source may be anywhere between two releases, so its number is not trusted.
    if not hasattr(relax, "TensorStructInfo"):
        release = "0.26" if importlib.util.find_spec("tvm.arith") else "0.27"
    else:
        release = "0.25" if hasattr(tvm.runtime, "tensor") else "0.19"
    found = {
        "version": tvm.__version__,
        "release": release,
        "has_relay": importlib.util.find_spec("tvm.relay") is not None,
        "has_llvm": bool(tvm.runtime.enabled("llvm")),
        "numpy": numpy.__version__,
    }
    print(f"\n{json.dumps(found)}")


if __name__ == "__main__":
    main()
