"""Prints what TVM this Python has, as JSON. A program by itself, like `worker.py`."""

import importlib.util
import json
import sys
from pathlib import Path


def main() -> None:
    import numpy
    import tvm
    from tvm import relax

    # A build from source may be anywhere between two releases, so its number is not trusted.
    if not hasattr(relax, "TensorStructInfo"):
        release = "0.26" if importlib.util.find_spec("tvm.arith") else "0.27"
    else:
        release = "0.25" if hasattr(tvm.runtime, "tensor") else "0.19"
    packages = (Path(folder, "tvm").resolve() for folder in sys.path)
    others = [each for each in packages if each != Path(tvm.__file__).parent.resolve()]
    found = {
        "version": tvm.__version__,
        "release": release,
        "has_relay": importlib.util.find_spec("tvm.relay") is not None,
        "has_llvm": bool(tvm.runtime.enabled("llvm")),
        "numpy": numpy.__version__,
        "hidden": next((str(each) for each in others if (each / "__init__.py").exists()), None),
    }
    print(f"\n{json.dumps(found)}")


if __name__ == "__main__":
    main()
