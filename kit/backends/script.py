"""The standalone script that builds and runs a program. Workers run exactly this text.

For every back end, a script defines `INPUT_SETS` and these steps, which a worker calls:

    parse() -> module                          run(vm, inputs) -> (outputs, inputs afterwards)
    build(module, instruments) -> executable   timer(vm, inputs) -> () -> seconds
    load(executable) -> vm

It may define `obstacle()`, which returns why this machine cannot run the executable, or None.
A schedule calls `report_schedule`, if the worker has defined it.
`WATCHED` names the passes whose changes are noted, by the number of the call that ends each, and
says of each whether it also tidies the functions in which it finds nothing to do.
"""

import base64
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from kit.backends import pass_specs, relay_gaps
from kit.backends.build import Build
from kit.backends.calling import convention_for
from kit.backends.devices import GPU_LANGUAGES, template_for
from kit.backends.dialect import Dialect
from kit.backends.gaps import check_dtypes, check_runtime, check_version
from kit.backends.lowering import relax_module
from kit.backends.program_rewrites import rewritten
from kit.backends.relay import relay_text
from kit.backends.schedules import specs as schedules
from kit.ops.tensor import Array
from kit.semantics.typed import TypedProgram
from kit.upstream.passes import TIR_NAMESPACES

_MOST_STACK_MB, _WINDOWS_STACK_MB = 1024, 128
#: Under `ulimit -v` or `-d`, the stack may take the limit divided by this.
_STACK_SHARE = 16
_LONGEST_LITERAL = 256
#: The worker knows a frame of the user's code by this part of its path.
_OWN_FOLDER_PREFIX = "own-pass-"


def _stack_mb() -> int:
    """Return a stack size that fits the memory limits, which count even an unused stack."""
    if sys.platform == "win32":
        return _WINDOWS_STACK_MB
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    shares = (limit // _STACK_SHARE >> 20 for limit in limits if limit != resource.RLIM_INFINITY)
    return min([_MOST_STACK_MB, *shares])


STACK_MB = _stack_mb()


class Script(str):
    """A script's text, with its template and variables, so that a repro can reuse its parts."""

    template: jinja2.Template
    variables: dict[str, Any]

    def block(self, name: str, **overrides: Any) -> str:
        """Render one block of the template, with some variables changed."""
        context = self.template.new_context(self.variables | overrides)
        list(self.template.root_render_func(context))  # This adds the inherited blocks.
        return "".join(context.blocks[name][0](context))


@dataclass(frozen=True)
class EntryPoint:
    """How a script parses and calls a Relax module. The defaults suit a lowered program."""

    name: str = "main"
    #: Python code for the argument list in terms of `tensors`, or None to pass `tensors` as is.
    arguments: str | None = None
    #: True for an external module, whose result may hold shapes, numbers and opaque objects.
    returns_any: bool = False
    #: False if the module turns off the parser's well-formedness check.
    well_formed: bool = True
    #: "onnx" or "torch", if the module is a model that TVM imports.
    importer: str = ""


def script_for(
    program: TypedProgram,
    build: Build,
    input_sets: Sequence[Mapping[str, Array]],
    tvm_version: str | None = None,
) -> str:
    """Return the script for that version of TVM, or for the newest. Raises `Unsupported`."""
    check_dtypes(program, build)
    check_runtime(program, build)
    arguments = [[inputs[name] for name in program.input_types] for inputs in input_sets]
    dialect = Dialect.of(tvm_version)
    if build.needs_relay:
        return relay_script(rewritten(program, build.rewrites), build, arguments, dialect)
    check_version(program, dialect.release)
    module = relax_module(program, dialect, build)
    return module_script(module, build, arguments, dialect)


def module_script(
    module: str,
    build: Build,
    input_sets: Sequence[Sequence[Array]],
    dialect: Dialect | None = None,
    *,
    entry: EntryPoint | None = None,
    constants: Sequence[Array] = (),
    **variables: object,
) -> Script:
    """Return the script for a module, whose `metadata[...][i]` refers to `constants[i]`."""
    arrays = [*constants, *(array for inputs in input_sets for array in inputs)]
    target = repr(dict(build.target))
    if build.for_host_cpu:
        # TVM does not resolve "native", so its passes would not know the CPU's features.
        target = target.replace("'native'", "tvm.target.codegen.llvm_get_system_cpu()")
    dialect = dialect or Dialect()
    entry = entry or EntryPoint()
    text, first_set = None if entry.importer else module, input_sets[0] if input_sets else ()
    variables |= {
        "module": module,
        "entry": entry,
        "convention": convention_for(
            build, text, entry.name, entry.arguments, first_set, emit_array
        ),
        "constants": constants,
        "build": build,
        "dialect": dialect,
        "target": target,
        "config": {dialect.option(name): value for name, value in build.config.items()},
        "input_sets": input_sets,
        "watched": _watched(build),
        "uses_base64": not all(map(is_legible, arrays)),
    }
    loaded = TEMPLATES.get_template(template_for(build))
    script = Script(loaded.render(variables))
    script.template, script.variables = loaded, variables
    return script


def _watched(build: Build) -> dict[int, tuple[str, bool]]:
    sources = (text for source in build.own_sources.values() for text in source.files.values())
    own = build.own_names if any("rewrite_call" in text for text in sources) else []
    tidying = [] if build.needs_relay else [*own, *build.passes_that(lambda facts: facts.tidies)]
    # A Relay pass drops the types, so its result is compared after the InferType that follows it.
    return {
        place * build.calls_per_pass + build.needs_relay: (name, name in tidying)
        for place, name in enumerate(map(pass_specs.name_of, build.passes_to_run))
    }


def relay_script(
    program: TypedProgram, build: Build, input_sets: Sequence[Sequence[Array]], dialect: Dialect
) -> str:
    if not build.allow_unsupported:
        relay_gaps.check_constructs(program, relay_gaps.EXECUTORS[build.executor])
    relay_gaps.check_operators(program)
    # These executors name their constants p0, p1 and so on, and AOT uses input names in C.
    prefix = "in_" if build.executor in ("graph", "aot") else ""
    module = relay_text(program, build.operator_rewrites, prefix)
    return module_script(
        module.text, build, input_sets, dialect, ref_placeholder=module.ref_placeholder
    )


def _quoted(module: str) -> str:
    """Return a string literal that no text can break out of. Plain text stays readable."""
    lines = module.removesuffix("\n").split("\n")
    if "'''" not in module and all(map(str.isprintable, lines)):
        return "\n".join(["r'''", *lines, "'''"])
    return "\n".join(["(", *(f"    {line + chr(10)!r}" for line in ["", *lines]), ")"])


def is_legible(array: Array) -> bool:
    """Return whether `emit_array` writes the values out, and does not use base64."""
    return array.size <= _LONGEST_LITERAL


def emit_array(array: Array) -> str:
    if not array.size:
        return f'np.zeros({array.shape}, "{array.dtype}")'
    if is_legible(array):
        values = str(array.tolist()).replace("nan", "np.nan").replace("inf", "np.inf")
        return f'np.array({values}, "{array.dtype}")'
    data = base64.b64encode(array.tobytes()).decode()
    return f'np.frombuffer(base64.b64decode("{data}"), "{array.dtype}").reshape({array.shape})'


def shortest_array(array: Array) -> str:
    """Return code for an array, with the fewest digits that reproduce its values."""
    if array.size > 4 and array.tobytes() == array.flat[:1].tobytes() * array.size:
        value = shortest_array(array.flat[:1].reshape(())).removeprefix("np.array(")
        return f"np.full({array.shape}, {value}"
    if array.dtype.kind == "f" and array.size and is_legible(array):
        short = np.array([float(str(value)) for value in array.flat]).reshape(array.shape)
        if np.array_equal(short.astype(array.dtype), array, equal_nan=True):
            return emit_array(short).replace("float64", array.dtype.name)
    return emit_array(array)


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("kit.backends", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
# A user's text enters a script only through `literal` or `quoted`, so it cannot become code.
TEMPLATES.filters |= {"literal": repr, "quoted": _quoted, "array": emit_array}
TEMPLATES.filters |= {"pass_code": pass_specs.pass_code, "pass_name": pass_specs.name_of}
TEMPLATES.filters["indented"] = lambda code, width=4: textwrap.indent(code, " " * width)
TEMPLATES.tests["tir_pass"] = pass_specs.is_tir_pass
TEMPLATES.globals.update(tir_namespaces=TIR_NAMESPACES, gpu_languages=GPU_LANGUAGES)
TEMPLATES.globals.update(own_folder_prefix=_OWN_FOLDER_PREFIX, own_calls={}, schedules=schedules)
TEMPLATES.globals.update(stack_mb=STACK_MB, timed=True, runtime=None, ref_placeholder=None)
