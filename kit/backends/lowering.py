"""From a program and a build to a TVMScript module, in the build's style."""

from dataclasses import replace
from functools import lru_cache, partial

from kit.backends.build import Build
from kit.backends.dialect import Dialect
from kit.backends.extents import with_declarations
from kit.backends.gaps import Unsupported, check_operators
from kit.backends.program_rewrites import rewritten
from kit.backends.relax import Lowering
from kit.backends.styles.names import Style
from kit.backends.styles.outlining import OUTLINING_STYLES, outlined
from kit.backends.styles.symbols import Symbols, find_symbols
from kit.backends.writer import Writer
from kit.semantics.typed import TypedProgram

# The imports are comments, as TVM prints them: `from_source` defines the names and rejects imports.
IMPORTS = "# from tvm.script import ir as I\n# from tvm.script import relax as R\n\n"

PLAIN = Build({"kind": "llvm"})


def relax_module(
    program: TypedProgram, dialect: Dialect | None = None, build: Build = PLAIN
) -> str:
    """Return a TVMScript module that `tvm.script.from_source` accepts, or raise `Unsupported`."""
    dialect = dialect or Dialect()
    if Style.DEVICES in build.style and not build.is_for_generic_cpu:
        raise Unsupported(f"The style {Style.DEVICES} needs LLVM's generic CPU as the target")
    draft = symbolic_draft(program, dialect, build) or _draft(program, dialect, build)
    return IMPORTS + with_declarations(draft)


def symbolic_draft(program: TypedProgram, dialect: Dialect, build: Build) -> str | None:
    """Return None if the module must be static, as when a workaround needs an extent's value."""
    if Style.SYMBOLIC not in build.style or not (symbols := symbols_of(program)):
        return None
    # A program's builds mostly differ only in their passes, which leave the draft as it is.
    choices = build.style, build.rewrites, build.operator_rewrites, build.wraps_closures
    if (key := repr((dialect.release.name, choices))) not in symbols.drafts:
        # An outlined function cannot take a tensor of extent `n + m` unless it is also given `n`.
        whole = tuple(name for name in build.style if name not in OUTLINING_STYLES)
        builds = (replace(build, style=style) for style in dict.fromkeys((build.style, whole)))
        drafts = (symbols.draft(partial(_draft_or_none, dialect, one)) for one in builds)
        symbols.drafts[key] = next(filter(None, drafts), None)
    return symbols.drafts[key]


@lru_cache(maxsize=8)
def symbols_of(program: TypedProgram) -> Symbols | None:
    """Return the axes that the `symbolic` style frees. They are the same for every build."""
    build = replace(PLAIN, style=(Style.SYMBOLIC,))
    return find_symbols(program, partial(_draft_or_none, Dialect(), build))


def _draft(program: TypedProgram, dialect: Dialect, build: Build) -> str:
    program = outlined(rewritten(program, build.rewrites), build.style)
    check_operators(program)
    writer = Writer(dialect, build.style, build.wraps_closures)
    return Lowering(program, writer, build.operator_rewrites).draft()


def _draft_or_none(dialect: Dialect, build: Build, program: TypedProgram) -> str | None:
    try:
        return _draft(program, dialect, build)
    except Unsupported:
        return None
