"""A program that describes this Python's TVM as JSON. Its arguments are names to look up."""

import importlib.util
import json
import pkgutil
import sys
from pathlib import Path


def is_defined(name: str) -> bool:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def main() -> None:
    import numpy
    import tvm
    import tvm.relax

    packages = (Path(folder, "tvm").resolve() for folder in sys.path)
    others = [path for path in packages if path != Path(tvm.__file__).parent.resolve()]
    found = {
        "version": tvm.__version__,
        "defined": list(filter(is_defined, sys.argv[1:])),
        "has_relay": importlib.util.find_spec("tvm.relay") is not None,
        "has_llvm": bool(tvm.runtime.enabled("llvm")),
        "numpy": numpy.__version__,
        "hidden": next((str(path) for path in others if (path / "__init__.py").exists()), None),
    }
    print(f"\n{json.dumps(found)}")


if __name__ == "__main__":
    main()
