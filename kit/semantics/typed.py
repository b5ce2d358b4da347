"""A program that has passed the type checker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

from kit.ir import nodes as n
from kit.ir.equality import structurally_equal
from kit.ir.metadata import Metadata
from kit.ir.module import Module
from kit.ir.parser import parse_module
from kit.ir.printer import Annotate, Listing, listing
from kit.ir.span import ProgramError, Source
from kit.ir.types import (
    FuncType,
    TensorType,
    Type,
    is_dynamic,
    is_first_order,
)
from kit.ops.tensor import Array
from kit.semantics.ast_view import ast_text
from kit.semantics.checker import check
from kit.semantics.input_comment import read_input_comment, write_input_comment
from kit.semantics.prelude import SOURCE_NAME, is_prelude_function, link, prelude
from kit.semantics.purity import Purity
from kit.semantics.summary import Summary, summarise


@dataclass(frozen=True, eq=False, repr=False)
class TypedProgram:
    module: Module
    #: The type of every expression, variable and pattern.
    types: Mapping[n.Node, Type]
    #: The inputs that the program was generated for or saved with, if any.
    input_sets: tuple[dict[str, Array], ...] = ()
    name: str = "program"

    @classmethod
    def from_module(
        cls, module: Module, input_sets: Sequence[dict[str, Array]] = (), name: str = "program"
    ) -> Self:
        """Link in the parts of the prelude that the module uses, and check it."""
        linked = link(module)
        try:
            return cls(linked, check(linked), tuple(input_sets), name)
        except ProgramError as error:
            if not error.span or error.span.source.name != SOURCE_NAME:
                raise
            own = prelude().data_types
            shadowed = [data for data in module.data_types.values() if data.name in own]
            reason = f"a prelude function conflicts with a redefined prelude type: {error.reason}"
            raise ProgramError(reason, shadowed[0].span if shadowed else None) from None

    @classmethod
    def from_text(cls, text: str, name: str = "<text>", metadata: Metadata | None = None) -> Self:
        module = parse_module(text, name, prelude().data_types.values(), metadata)
        return cls.from_module(module, read_input_comment(Source(name, text)), name)

    @property
    def main(self) -> n.Function:
        return self.module.functions["main"]

    @property
    def signature(self) -> FuncType:
        return cast(FuncType, self.types[self.main])

    @property
    def input_types(self) -> dict[str, TensorType]:
        return {param.name: cast(TensorType, self.types[param]) for param in self.main.params}

    @property
    def first_order_result(self) -> bool:
        """Whether `main` returns only tensors and tuples. Other results cannot be compared."""
        return is_first_order(self.signature.result)

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether some tensor has the extent `?`."""
        return any(map(is_dynamic, {id(type_): type_ for type_ in self.types.values()}.values()))

    @cached_property
    def prelude_functions(self) -> frozenset[str]:
        functions = self.module.functions.items()
        return frozenset(name for name, body in functions if is_prelude_function(name, body))

    @cached_property
    def summary(self) -> Summary:
        """The size of the program's own functions, leaving out the prelude's."""
        functions = self.module.functions.items()
        return summarise(body for name, body in functions if name not in self.prelude_functions)

    @cached_property
    def _purity(self) -> Purity:
        return Purity(self.module, self.types)

    def is_pure(self, node: n.Node) -> bool:
        return self._purity.is_pure(node)

    def same_as(self, other: "TypedProgram") -> bool:
        """Return whether the two programs differ only in variable names and layout."""
        return structurally_equal(self.module, other.module)

    def listing(self, show_meta_data: bool = True, annotate: Annotate | None = None) -> Listing:
        inputs = write_input_comment(self.input_sets) if show_meta_data else ""
        return listing(self.module, show_meta_data, annotate, inputs)

    def astext(self, show_meta_data: bool = True, annotate: Annotate | None = None) -> str:
        """Return Relay text. The inputs and the tensor constants' data need `show_meta_data`.

        `annotate(node)` returns a comment to put after each expression and bound variable.
        """
        return self.listing(show_meta_data, annotate).text

    def typed_text(self) -> str:
        """Return Relay text with each node's type in a comment."""

        def type_comment(node: n.Node) -> str | None:
            annotated = isinstance(node, n.Var) and node.annotation
            evident = annotated or isinstance(node, n.Block | n.Local)
            return None if evident else f"ty={self.types[node]}"

        return self.astext(annotate=type_comment)

    def ast(self) -> str:
        return ast_text(self.module, self.types, self._purity)

    def __str__(self) -> str:
        return self.astext()

    def __repr__(self) -> str:
        return f"<{self.name}: {self.summary}>"
