"""Writing `repro.py`. There are three styles, and the first that shows the failure is exported.

plain      Straight-line code for the failing input set, with the module as a class.
portable   The same, but the module is a string and the result is flattened, as in a worker.
full       The worker's own functions, with every input set. Some memory bugs need those.
"""

import ast
import base64
import builtins
import keyword
import sys
from pathlib import Path
from typing import Any

import numpy as np

from kit.backends.script import TEMPLATES, Script, emit_array, is_legible
from kit.formats.common.python import CONSTANT_KEY, bound_names
from kit.ir.names import NameSupply, identifier
from kit.ops.tensor import Array
from kit.reproduce import documents
from kit.reproduce.assertion import assertion_for
from kit.reproduce.readable import as_class, as_onnx_text
from kit.reproduce.trials import Trial
from kit.workers.supervisor import Limits

_TEMPLATE = TEMPLATES.from_string(Path(__file__).with_name("repro.py.jinja").read_text("utf-8"))
#: The usual stack holds about 2,000 calls of a VM, and fewer levels of Relay's compiler.
_SHALLOW = 200
_WIDTH = 100
_MODULES = "base64 contextlib faulthandler mmap os resource signal subprocess sys tempfile time"
#: The statement that imports each name, in the order in which a script has them.
_IMPORTS = {
    **{name: f"import {name}" for name in (*_MODULES.split(), "threading")},
    "ThreadPoolExecutor": "from concurrent.futures import ThreadPoolExecutor",
    "TypeVar": "from typing import TypeVar",
    "np": "import numpy as np",
    "onnx": "import onnx",
    "tvm": "import tvm",
    "relax": "from tvm import relax",
    "relay": "from tvm import relay",
    "GraphModule": "from tvm.contrib.graph_executor import GraphModule",
    "from_onnx": "from tvm.relax.frontend.onnx import from_onnx",
    "AotModule": "from tvm.runtime.executor import AotModule",
    "cross_compiler": "from tvm.support.cc import cross_compiler",
}
_NAMESPACES = {"I": "ir as I", "R": "relax as R", "T": "{tir} as T"}
#: No script calls `input`, which is a common name for a parameter.
_RESERVED = {*_IMPORTS, *_NAMESPACES, *keyword.kwlist, *dir(builtins), "metadata"} - {"input"}


def repro_scripts(trial: Trial, limits: Limits) -> list[str]:
    """Return the scripts that may show the failure, from the most readable to the most faithful."""
    program, build, run = trial.program, trial.build, trial.failing_run
    # An undefined run may trap or never end, whether or not the bug is fixed.
    runs = trial.judged.defined_runs
    worker = program.script(build, [run.inputs for run in runs], trial.target.environment.release)
    assert isinstance(worker, Script)
    source, runtime = worker.variables["module"], build.arm_runtime
    # Only the reference counts calls. Without it, any branch may end a deep recursion.
    may_recurse = trial.judged.oracle != "reference" and "If" in program.constructs
    is_deep = bool(run and (may_recurse or run.expected.call_depth > _SHALLOW))
    variables = worker.variables | {
        "worker": worker,
        "row": trial.row,
        "limits": limits,
        "oracle": documents.oracle_name(trial),
        "runtime": runtime and f"os.path.expanduser({documents.from_home(runtime)!r})",
        "failing_set": run and runs.index(run),
        "is_deep": is_deep and build.executor in ("relax", "vm"),
        "literal": _literal,
        "constant_key": CONSTANT_KEY,
        "readable": None,
    }

    def script(style: str) -> str:
        check = assertion_for(trial, flatten=style != "plain")
        own: dict[str, Any] = {**variables, "style": style, "check": check}
        placeholders = {f"_{at}": np.zeros(0) for at in range(len(program.input_types))}
        skeleton = ast.parse(_TEMPLATE.render(own, inputs=placeholders, module=""))
        taken = _RESERVED | bound_names(skeleton)
        if style == "plain" and program.traits.is_imported:
            own["readable"] = as_onnx_text(program.astext(), base64.b64decode(source))
        elif style == "plain" and not build.needs_relay:
            own["readable"] = as_class(source, {*_IMPORTS, *_NAMESPACES}, taken)
            own["class_name"] = getattr(ast.parse(source).body[-1], "name", "")
            taken.add(own["class_name"])
        names, inputs = NameSupply(taken), run.inputs if run else {}
        own["inputs"] = {names.fresh(identifier(name)): inputs[name] for name in inputs}
        code = _TEMPLATE.render(own).strip()
        tir = "tirx" if worker.variables["dialect"].release.has_tirx else "tir"
        return "\n\n".join([_docstring(trial), *_imports(code, tir), code]) + "\n"

    needs_worker = worker.variables.get("ref_placeholder") or (
        build.needs_relay
        and (program.node_count > _SHALLOW or (is_deep and build.compiles_as_it_runs))
    )
    styles = ["full"] if needs_worker else ["plain", "portable", "full"]
    return list(dict.fromkeys(map(script, styles)))


def _docstring(trial: Trial) -> str:
    ending = "Fails" if trial.row.verdict == "crash" else "Exits with status 1"
    ending = f"Dies of {trial.row.signal}" if trial.row.signal else ending
    lines = [""]
    ending += f" until the bug is fixed. Uses the API of TVM {trial.target.environment.release}."
    for sentence in (*documents.version_lines(trial), ending):
        joined = f"{lines[-1]} {sentence}".strip()
        lines[-1:] = [joined] if len(joined) <= _WIDTH else filter(None, (lines[-1], sentence))
    details = "\n".join(lines)
    return f'"""{documents.plain_text(documents.summary(trial))}.\n\n{details}\n"""'


def _imports(code: str, tir: str) -> list[str]:
    """Return the imports that the code lacks, in two groups: Python's own, and the others."""
    nodes = list(ast.walk(ast.parse(code)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    used -= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    lines = [line for name, line in _IMPORTS.items() if name in used]
    if namespaces := [alias for name, alias in _NAMESPACES.items() if name in used]:
        lines.append(f"from tvm.script import {', '.join(namespaces)}".format(tir=tir))
    standard = [line for line in lines if line.split()[1].split(".")[0] in sys.stdlib_module_names]
    return list(filter(None, ("\n".join(standard), "\n".join(lines[len(standard) :]))))


def _literal(array: Array) -> str:
    """Return code for an array, with the fewest digits that reproduce its values."""
    if array.size > 4 and array.tobytes() == array.flat[:1].tobytes() * array.size:
        value = _literal(array.flat[:1].reshape(())).removeprefix("np.array(")
        return f"np.full({array.shape}, {value}"
    if array.dtype.kind == "f" and array.size and is_legible(array):
        short = np.array([float(str(value)) for value in array.flat]).reshape(array.shape)
        if np.array_equal(short.astype(array.dtype), array, equal_nan=True):
            return emit_array(short).replace("float64", array.dtype.name)
    return emit_array(array)
