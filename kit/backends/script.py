"""The standalone script that builds and runs a program. Workers run exactly this text.

Whatever its back end, a script defines `INPUT_SETS` and these steps, which a worker calls:

    parse() -> module                          run(vm, inputs) -> (outputs, inputs afterwards)
    build(module, instruments) -> executable   measure(vm, inputs, repeats) -> seconds
    load(executable) -> vm

It may define `obstacle()`, which says why this machine cannot run what was built, or gives None.
"""

import base64
import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jinja2

from kit.backends import pass_specs, relay_gaps
from kit.backends.build import Build
from kit.backends.devices import device_template
from kit.backends.dialect import Dialect
from kit.backends.gaps import check_dtypes, check_version
from kit.backends.program_rewrites import rewritten
from kit.backends.relax import relax_module
from kit.backends.relay import relay_text
from kit.ops.tensor import Array
from kit.semantics.typed import TypedProgram
from kit.upstream.passes import TIR_NAMESPACES

_MOST_STACK_MB = 1024
#: Under `ulimit -v` or `-d`, the stack takes at most one part in so many of the limit.
_STACK_SHARE = 16
RELAY_TEMPLATE = "relay.py.jinja"
_LONGEST_LITERAL = 256

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("kit.backends", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
# Whatever a user wrote enters a script through this, and so stays text.
_TEMPLATES.filters["literal"] = repr
_TEMPLATES.filters |= {"pass_code": pass_specs.pass_code, "pass_name": pass_specs.name_of}
_TEMPLATES.tests["tir_pass"] = pass_specs.is_tir_pass
_TEMPLATES.globals["tir_namespaces"] = TIR_NAMESPACES


def _stack_mb() -> int:
    """Workers inherit this process's limits, against which even an unused stack counts."""
    if sys.platform == "win32":
        return _MOST_STACK_MB
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    shares = (limit // _STACK_SHARE >> 20 for limit in limits if limit != resource.RLIM_INFINITY)
    return min([_MOST_STACK_MB, *shares])


STACK_MB = _stack_mb()


class Script(str):
    """A script's text, with the template and variables from which it can be rendered again."""

    template: jinja2.Template
    variables: dict[str, Any]

    @classmethod
    def of(cls, template: str, **variables: Any) -> Self:
        loaded = _TEMPLATES.get_template(template)
        script = cls(loaded.render(variables))
        script.template, script.variables = loaded, variables
        return script

    def block(self, name: str) -> str:
        """The text of one of its template's blocks."""
        context = self.template.new_context(self.variables)
        list(self.template.root_render_func(context))  # This adds the blocks that it inherits.
        return "".join(context.blocks[name][0](context))

    def extended(self, child: str, **variables: Any) -> str:
        """Render `child`, the source of a template that extends `parent` and overrides blocks."""
        return _compiled(child).render(self.variables | variables, parent=self.template)


_compiled = functools.cache(_TEMPLATES.from_string)


@dataclass(frozen=True)
class EntryPoint:
    """How a script parses and calls a Relax module. The defaults suit those that we write."""

    name: str = "main"
    #: Python for the list of its arguments, given `tensors`, if they are not just those.
    arguments: str | None = None
    #: Whether it is a stranger's, whose result may hold shapes, numbers and opaque objects too.
    gives_anything: bool = False
    #: False if the module asks TVM's parser not to check that.
    well_formed: bool = True
    #: Whether the module is an ONNX model, which TVM is to import.
    imports_onnx: bool = False


def script_for(
    program: TypedProgram,
    build: Build,
    input_sets: Sequence[Mapping[str, Array]],
    tvm_version: str | None = None,
) -> str:
    """In that version's spellings, or else the newest. Raises `Unsupported`."""
    check_dtypes(program, build)
    program = rewritten(program, build.rewrites)
    arguments = [[inputs[name] for name in program.input_types] for inputs in input_sets]
    dialect = Dialect.of(tvm_version)
    if build.needs_relay:
        return relay_script(program, build, arguments, dialect)
    check_version(program, dialect.release)
    module = relax_module(program, dialect, build.operator_rewrites)
    return module_script(module, build, arguments, dialect, **device_template(build, tvm_version))


def module_script(
    module: str,
    build: Build,
    input_sets: Sequence[Sequence[Array]],
    dialect: Dialect | None = None,
    template: str = "relax.py.jinja",
    *,
    entry: EntryPoint | None = None,
    constants: Sequence[Array] = (),
    **variables: object,
) -> Script:
    """The script around a module. `template` extends `base.py.jinja`.

    `constants` are what the module's `metadata[...][i]` stand for.
    """
    arrays = [*constants, *(array for inputs in input_sets for array in inputs)]
    target = repr(dict(build.target))
    if build.for_host_cpu:
        # TVM would keep the word as it is, and its own passes could not tell the CPU's features.
        target = target.replace("'native'", "tvm.target.codegen.llvm_get_system_cpu()")
    dialect = dialect or Dialect()
    return Script.of(
        template,
        module=_quoted(module),
        entry=entry or EntryPoint(),
        constants=list(map(emit_array, constants)),
        build=build,
        dialect=dialect,
        target=target,
        config={dialect.option(name): value for name, value in build.config.items()},
        input_sets=[list(map(emit_array, inputs)) for inputs in input_sets],
        uses_base64=not all(map(is_legible, arrays)),
        stack_mb=STACK_MB,
        **variables,
    )


def relay_script(
    program: TypedProgram, build: Build, input_sets: Sequence[Sequence[Array]], dialect: Dialect
) -> str:
    if not build.despite_gaps:
        relay_gaps.check_constructs(program, relay_gaps.EXECUTORS[build.executor])
    relay_gaps.check_operators(program)
    # These two name their constants p0, p1... beside the inputs, and AOT makes C of the names.
    prefix = "in_" if build.executor in ("graph", "aot") else ""
    module = relay_text(program, build.operator_rewrites, prefix)
    return module_script(
        module.text, build, input_sets, dialect, RELAY_TEMPLATE, ref_stand_in=module.ref_stand_in
    )


def _quoted(module: str) -> str:
    """A literal that no text can break out of, and that is easy to read if the text is plain."""
    lines = module.removesuffix("\n").split("\n")
    if "'''" not in module and all(map(str.isprintable, lines)):
        return "\n".join(["r'''", *lines, "'''"])
    return "\n".join(["(", *(f"    {line + chr(10)!r}" for line in ["", *lines]), ")"])


def is_legible(array: Array) -> bool:
    """Whether `emit_array` does without `base64`."""
    return array.size <= _LONGEST_LITERAL


def emit_array(array: Array) -> str:
    if not array.size:
        return f'np.zeros({array.shape}, "{array.dtype}")'
    if is_legible(array):
        values = str(array.tolist()).replace("nan", "np.nan").replace("inf", "np.inf")
        return f'np.array({values}, "{array.dtype}")'
    data = base64.b64encode(array.tobytes()).decode()
    return f'np.frombuffer(base64.b64decode("{data}"), "{array.dtype}").reshape({array.shape})'
