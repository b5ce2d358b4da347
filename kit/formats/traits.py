"""Facts about a program's structure that bear on how a run of it is judged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """They come from the program's syntax tree, so comments and names cannot change them."""

    #: The float dtypes that it names.
    float_dtypes: frozenset[str] = frozenset()
    #: Whether it calls an operator whose defaults or meaning differ between releases.
    depends_on_release: bool = False
    #: Whether it is a model of another framework, which TVM imports instead of parsing.
    is_imported: bool = False
    #: The packed functions that it calls and does not define.
    external_calls: frozenset[str] = frozenset()
    #: Whether `num_input` marks some parameters as weights.
    marks_weights: bool = False
    has_kernels: bool = False
    #: Whether it has prim_funcs that the user does not vouch for. They can write to any address.
    has_untrusted_kernels: bool = False
    binds_gpu_threads: bool = False
