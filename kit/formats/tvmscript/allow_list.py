"""The allow-list: everything that an untrusted module may name.

A name belongs here only if it does nothing but build IR, both when parsed and when run. Leave out
anything that calls a function by name, embeds foreign source, makes a pointer or returns a string.
"""

import re


def _words(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + word for word in text.split())


_RELAX = """
    abs acos acosh add arange argmax argmin argsort asin asinh assert_op astype atan atan2 atanh
    bitwise_and bitwise_not bitwise_or bitwise_xor broadcast_to bucketize ceil clip
    collapse_sum_like collapse_sum_to concat const cos cosh cumprod cumsum dequantize divide
    dynamic_strided_slice einsum equal erf ewise_fma exp expand_dims eye eye_like flatten flip
    floor floor_divide floor_mod full full_like gather_elements gather_nd greater greater_equal
    hamming_window index_put index_tensor isfinite isinf isnan layout_transform left_shift less
    less_equal linear log log_add_exp logical_and logical_not logical_or logical_xor matmul max
    maximum mean median meshgrid min minimum mod multinomial_from_uniform multiply negative
    nonzero not_equal one_hot ones ones_like outer permute_dims power print prod quantize repeat
    reshape reverse_sequence right_shift round rsqrt scatter_elements scatter_nd shape_of
    shape_to_tensor sigmoid sign sin sinh size slice_scatter sort split sqrt square squeeze stack
    std strided_slice subtract sum take tan tanh tensor_to_shape tile topk tril triu trunc unique
    variance where wrap_param zeros zeros_like

    nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.attention
    nn.attention_bias nn.attention_var_len nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d
    nn.batch_flatten nn.batch_norm nn.conv1d nn.conv1d_transpose nn.conv2d nn.conv2d_transpose
    nn.conv3d nn.conv3d_transpose nn.cross_entropy_with_logits nn.dropout nn.gelu nn.gelu_tanh
    nn.group_norm nn.instance_norm nn.layer_norm nn.leakyrelu nn.log_softmax nn.max_pool1d
    nn.max_pool2d nn.max_pool3d nn.nll_loss nn.pad nn.pixel_shuffle nn.prelu nn.relu nn.relu6
    nn.rms_norm nn.selu nn.silu nn.softmax nn.softplus
    image.affine_grid image.grid_sample image.resize2d image.resize3d
    vision.all_class_non_max_suppression vision.get_valid_counts vision.multibox_transform_loc
    vision.non_max_suppression vision.roi_align vision.roi_pool
    grad.avg_pool2d_backward grad.end_checkpoint grad.max_pool2d_backward grad.nll_loss_backward
    grad.no_grad grad.start_checkpoint grad.take_backward
    builtin.alloc_tensor builtin.stop_lift_params stop_lift_params
    memory.alloc_storage memory.alloc_tensor memory.ensure_zero_offset memory.kill_storage
    memory.kill_tensor memory.view vm.alloc_storage vm.alloc_tensor vm.kill_object

    cpu dataflow device dtype func_attr hint_on_device invoke_closure invoke_pure_closure match_cast
    null_value output prim_value shape ShapeExpr str to_vdevice tuple TupleGetItem
"""
_TIR = """
    abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil
    ceildiv clz copysign cos cosh erf exp exp10 exp2 fabs floor floordiv floormod fma fmod hypot
    if_then_else infinity isfinite isinf isnan ldexp likely log log10 log1p log2 max max_value min
    min_value nearbyint nextafter popcount pow q_multiply_shift q_multiply_shift_per_axis
    reinterpret round rsqrt shift_left shift_right sigmoid sin sinh sqrt tan tanh trunc truncdiv
    truncmod undef vectorcombine vectorhigh vectorlow vscale get_active_lane_mask

    Add And BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Broadcast Cast Div EQ FloatImm FloorDiv
    FloorMod GE GT IntImm LE Let LShift LT Max Min Mod Mul NE Not Or Ramp Range RShift Select
    Shuffle Sub broadcast cast ramp

    alloc_local alloc_scalar alloc_shared buffer local_scalar Var
    alloc_buffer allocate allocate_const Assert assume attr axis.opaque axis.R axis.reduce
    axis.remap axis.S axis.scan axis.spatial Bind bind block block_attr break_loop buffer_decl
    comm_reducer continue_loop decl_buffer env_thread evaluate func_attr grid index_map init
    iter_var launch_thread LetStmt match_buffer parallel reads realize ret sblock
    sblock_alloc_buffer sblock_attr serial target thread_binding tvm_stack_make_array
    tvm_stack_make_shape tvm_storage_sync tvm_thread_allreduce tvm_thread_invariant unroll var
    vectorized where writes
"""

#: Types may also appear without being called.
TYPES = _words("R.Any R.Callable R.Object R.Prim R.Shape R.Tensor R.Tuple T.Buffer T.handle T.let")
SCALAR_TYPE = re.compile(r"T\.(bool|void|(u?int|b?float)\d+(_e\dm\d[a-z\d]*?)?(x\d+)?)")
#: The first argument of these calls names a runtime function, which must be in `PACKED`.
PACKED_CALLS = _words("""
    R.call_builtin_with_ctx R.call_dps_packed R.call_inplace_packed R.call_packed
    R.call_pure_packed R.ExternFunc T.call_packed T.tvm_call_packed
""")
#: The first argument of these calls must be a function of the module, and never a string.
FUNCTION_CALLS = _words(
    "call_tir call_tir_inplace call_tir_with_grad make_closure vm.call_tir_dyn", "R."
)
CALLS = (
    _words(_RELAX, "R.")
    | _words(_TIR, "T.")
    | _words("dummy_global_info module_attrs module_global_infos Range vdevice", "I.")
    | PACKED_CALLS
    | FUNCTION_CALLS
    | TYPES
)
WITH_MESSAGES = _words("R.assert_op R.print R.str T.Assert") | PACKED_CALLS
#: TVM evaluates each string in the argument with this position or keyword as Python.
EVALUATED = {
    "R.Tensor": (0, "shape"),
    "R.Shape": (0, "values"),
    "R.Prim": (1, "value"),
    "T.Buffer": (0, "shape"),
}

#: The packed functions that the kit's lowering and TVM's own passes call.
PACKED = (
    _words("Array ArrayGetItem List ListGetItem ListSetItem", "ffi.")
    | _words("Array ArrayGetItem TVMArrayCreateView TVMTensorCreateView", "runtime.")
    | _words("assert_op nonzero print shape_to_tensor unique", "relax.run.")
    | _words("argsort argsort_nms sort topk", "tvm.contrib.sort.")
    | _words(
        """alloc_shape_heap check_func_info check_prim_value_info check_shape_info
        check_tensor_info check_tuple_info copy ensure_zero_offset make_prim_value make_shape
        make_tuple match_prim_value match_shape null_value read_if_cond reshape shape_of
        tensor_to_shape to_device tuple_getitem""",
        "vm.builtin.",
    )
)
#: The functions that infer the type of a view.
DERIVATIONS = _words("tvm.relax.struct_info.infer_view_sinfo tvm.relax.type.infer_view_ty")

#: The prefix of the runtime's own functions whose names have no dot.
REGISTERED = "tvm_"

#: A variable's permitted fields. `dtype` is a string, so it may only be passed to a listed call.
FIELDS = _words("data elem_offset ndim shape strides struct_info ty")
METHODS = _words("astype vload vstore")

#: These builtins make no strings and touch nothing but their arguments.
BUILTINS = _words("abs all any bool divmod float id int len max min pow range round slice sum")
#: Builtins that a variable may shadow. They run no code, and make no string that the module picks.
REUSABLE_BUILTINS = _words("""
    complex dict enumerate filter hash input iter list map next object reversed set sorted tuple zip
""")

#: Attributes of functions, modules, blocks and loops, except those that import foreign code.
ATTRIBUTE = re.compile(
    r"(?!pragma_import|import_|Codegen$|external_mods$|c_source|system_lib_prefix$)[\w.]+", re.ASCII
)
#: The permitted keys of `T.attr`. For some other keys, code generators emit a call to C.
SCOPED_ATTRIBUTE = re.compile(
    r"""async_(commit_queue_scope|scope|wait_inflight_count|wait_queue_scope) | buffer_dim_align
    | compute_scope | device_(id|type) | double_buffer_(scope|write) | extern_scope
    | fragment_(layout|shape) | hand_threaded | (realize|reduce|storage|volatile)_scope
    | pragma_(auto_unroll_max_step|loop_partition_hint|scope|unroll_explicit|vectorize)
    | storage_alignment | target | thread_extent | virtual_thread""",
    re.VERBOSE,
)
#: The permitted target options. Others go to LLVM's command line, or name files.
TARGET_OPTIONS = _words("""
    arch device host keys kind mabi mattr mcpu mfloat-abi model mtriple num-cores opt-level
    registers_per_block tag thread_warp_size
""")
