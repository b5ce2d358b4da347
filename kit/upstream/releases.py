"""The releases of TVM that the kit supports. Each record says how one differs from the next."""

from dataclasses import dataclass, replace
from pathlib import Path

#: From this version of NumPy on, every release of TVM mistakes NumPy's scalars for tensors.
FIRST_UNSUPPORTED_NUMPY = "2.6"


@dataclass(frozen=True)
class Release:
    """One release of TVM. The fields' defaults describe the newest release."""

    name: str
    #: `tvm.__version__`.
    version: str
    note: str
    #: A source build is treated as the oldest release that matches in these two lists of names.
    defines: tuple[str, ...] = ()
    does_not_define: tuple[str, ...] = ()
    has_relay: bool = False
    #: The first Python on which it does not work, if the kit runs on that one.
    first_unfit_python: tuple[int, int] | None = None
    #: The versions of the `onnx` package that its importer works with.
    onnx_requirement: str = "onnx>=1.17,<2"

    # Names in Python and in TVMScript.

    tensor_function: str = "tvm.runtime.tensor"
    #: The prefix of the packed functions that make and read containers.
    container_namespace: str = "ffi"
    #: Whether TIR is split into TIRx and schedulable TIR, with `tirx.` options and `T.sblock`.
    has_tirx: bool = True
    #: Whether Relax uses `StructInfo`, `R.Object` and `sinfo_args` instead of types.
    has_struct_info: bool = False
    #: Whether a symbolic extent is declared with `TypeVar`.
    has_type_variables: bool = True
    #: Whether a kernel's signature may hold a quoted extent.
    has_quoted_buffer_extents: bool = True
    #: Whether the parser prints the cause of an error, and leaves it out of the exception.
    prints_diagnostics: bool = False

    # What Relax can do.

    #: Whether the VM has mutable lists, which the kit lowers refs to.
    has_mutable_lists: bool = True
    has_gpu_pipeline: bool = True
    #: The operators, by Relay's names, that the kit must compose from others.
    composed_operators: tuple[str, ...] = ()
    #: The operators that parse but have no legalisation.
    unlowered_operators: tuple[str, ...] = ()
    pads_only_with_constants: bool = False
    #: The calls whose Relax function or keyword is missing, written as in the generator's `avoid`.
    undefined_calls: tuple[str, ...] = ()
    #: Likewise, the calls that a known fault keeps from compiling with LLVM, with no workaround.
    uncompilable_calls: tuple[str, ...] = ()
    #: Whether its ONNX importer emits operators that `DecomposeOpsForInference` must remove.
    imports_undecomposed_onnx: bool = False
    #: Whether its PyTorch importer reads `tensor_meta`, which a `.pt2` file does not keep.
    needs_tensor_meta: bool = False
    #: Whether `topi.round` is documented to round ties to even.
    rounds_ties_to_even: bool = True
    cuda_always_uses_fast_math: bool = False

    @property
    def pins(self) -> Path:
        """The requirements file from which `relay-lab tvm add` installs it."""
        return Path(__file__).with_name("pins") / f"{self.name}.txt"


_0_27 = Release("0.27", "0.27.0.post1", "Comes with the kit")
_0_26 = Release(
    "0.26",
    "0.26.0",
    "Apache's own wheel",
    defines=("tvm.arith",),
    has_type_variables=False,
    # It cannot generate code for `roi_align` with adaptive sampling.
    undefined_calls=(
        "relax.vision.multibox_transform_loc",
        "relax.vision.roi_align:sample_ratio=-1",
    ),
)
_0_25 = replace(
    _0_26,
    name="0.25",
    version="0.25.0.post1",
    defines=("tvm.relax.TensorStructInfo",),
    has_struct_info=True,
    has_quoted_buffer_extents=False,
    # The kit's code for the last three needs Relax's types, and cannot use `StructInfo`.
    unlowered_operators=("relax.nn.dropout", "relax.unique", "nonzero", "dynamic_strided_slice"),
    undefined_calls=(
        *_0_26.undefined_calls,
        # Transposed convolutions have no legalisation if they are dilated.
        *(f"relax.nn.conv{dims}d_transpose" for dims in (1, 2, 3)),
        *("relax.reverse_sequence", "relax.image.affine_grid"),
        # The legalisations of these two are broken.
        *("bucketize", "relax.vision.all_class_non_max_suppression"),
        # The kit's code for the rest passes `ty_args`.
        *(f"inspect.tensor_{field}" for field in ("ndim", "shape_i", "stride_i")),
        *(f"inspect.tensor_{field}_offset" for field in ("byte", "elem")),
        *(f"inspect.tensor_dtype_{field}" for field in ("code", "bits", "lanes")),
    ),
    cuda_always_uses_fast_math=True,
)
_0_19 = replace(
    _0_25,
    name="0.19",
    version="0.19.0",
    note="The last with Relay. A third party's build (xtc-tvm-python-bindings), pinned by hash",
    does_not_define=("tvm.runtime.tensor",),
    has_relay=True,
    # Relay's shape functions use `ast.Str`, and its onnx has no wheels for 3.14.
    first_unfit_python=(3, 14),
    onnx_requirement="onnx>=1.17,<1.19",
    tensor_function="tvm.nd.array",
    container_namespace="runtime",
    has_tirx=False,
    prints_diagnostics=True,
    has_mutable_lists=False,
    has_gpu_pipeline=False,
    composed_operators=("take", "trunc", "trunc_divide"),
    unlowered_operators=(*_0_25.unlowered_operators, "isnan", "isinf", "isfinite"),
    pads_only_with_constants=True,
    undefined_calls=(
        *("stack", "meshgrid", "nn.prelu", "nn.conv3d_transpose"),
        *("nn.batch_norm", "nn.instance_norm", "take:indices=uint64"),
        *_0_25.undefined_calls,
        *("atan2", "log_add_exp", "outer", "nn.selu", "nn.softplus", "nn.pixel_shuffle"),
        *("relax.nn.batch_flatten", "relax.nn.instance_norm", "quantize", "dequantize"),
        *("hamming_window", "index_tensor", "index_put", "slice_scatter", "size", "median"),
        *("relax.image.grid_sample", "relax.image.resize3d", "grad.max_pool2d_backward"),
        *(f"relax.vision.{name}" for name in ("roi_align", "roi_pool")),
        *(f"relax.vision.{name}" for name in ("get_valid_counts", "non_max_suppression")),
    ),
    # Reductions with two accumulators trigger `third-party-build-dbg-declare`.
    uncompilable_calls=(
        *("nn.layer_norm", "nn.group_norm", "relax.nn.layer_norm", "relax.nn.group_norm"),
        *(f"{name}:data=float{bits}" for name in ("argmax", "argmin") for bits in (16, 32, 64)),
    ),
    imports_undecomposed_onnx=True,
    needs_tensor_meta=True,
    rounds_ties_to_even=False,
    cuda_always_uses_fast_math=False,
)

#: From the newest, which comes with the kit, to the oldest.
RELEASES = (_0_27, _0_26, _0_25, _0_19)
NEWEST = RELEASES[0]


def release_for(version: str | None) -> Release:
    """Return the newest release that is no later than a version such as "0.25" or "0.19.0"."""
    earlier = (release for release in RELEASES if number_of(release.name) <= number_of(version))
    return next(earlier, RELEASES[-1])


def release_of(version: str) -> str:
    """Return the first two parts of a version, such as "0.25" for "0.25.0.post1"."""
    return ".".join(version.split(".")[:2])


def number_of(version: str | None) -> tuple[int, ...]:
    return tuple(map(int, release_of(version or NEWEST.name).split(".")))
