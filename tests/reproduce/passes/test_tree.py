import kit
from kit.backends.dialect import Dialect
from kit.backends.script import module_script
from kit.workers.pool import call_script
from kit.workers.probes import TRACING, with_probe

EVERY_KIND = """
@I.ir_module
class Module:
    @R.function(pure=False)
    def main(
        shape: R.Shape([2, 3]),
        ranked: R.Shape(ndim=2),
        anything: R.Object,
        number: R.Prim("int64"),
        tensor: R.Tensor(("n", 3), "float32"),
        vague: R.Tensor(),
        pair: R.Tuple(R.Object, R.Tuple()),
        pure: R.Callable((R.Object,), R.Object, True),
        impure: R.Callable((), R.Object, False),
    ):
        return anything
"""


def test_every_kind_of_structural_type(tvm):
    target = kit.target("llvm", tvm=tvm)
    script = module_script(EVERY_KIND, target.build, [], Dialect.of(target.environment.release))
    head, *lines = call_script(
        target.environment, with_probe(TRACING, script), "parsed_tree"
    ).splitlines()
    assert head.startswith("@main: Function  :: Func(params=[Shape(")
    assert head.endswith("result=Object, pure=False)")
    assert dict(line.partition("%")[2].split("  :: ") for line in lines if "params[" in line) == {
        "shape": "Shape(values=[2, 3])",
        "ranked": "Shape(ndim=2)",
        "anything": "Object",
        "number": "Prim(dtype=int64)",
        "tensor": "Tensor(shape=[n, 3], dtype=float32)",
        "vague": "Tensor(ndim=?, dtype=?)",
        "pair": "Tuple(Object, Tuple())",
        "pure": "Func(params=[Object], result=Object, pure=True)",
        "impure": "Func(params=[], result=Object, pure=False)",
    }


def test_calls_show_their_attributes(convnet, tvm):
    [call] = [line for line in kit.relax_ast(convnet, tvm).splitlines() if "relax.concat" in line]
    assert call.endswith("Call relax.concat axis=1  :: Tensor(shape=[1, 4, 2, 2], dtype=float32)")


def test_lowering_brings_shapes_primitives_and_opaque_functions(small, tvm):
    trace = kit.trace(small, "llvm-quick", tvm=tvm)
    assert trace.ast(0) == kit.relax_ast(small, tvm)
    lowered = trace.ast("VMShapeLower")
    for mark in ("Shape(values=[4])", "Prim(dtype=int64", "Func(params=?", ": PrimFunc"):
        assert mark in lowered
        assert mark not in trace.ast(0)


def test_every_node_of_the_samples_has_a_type(sample):
    tree = kit.relax_ast(kit.load(sample / "program.relay"))
    assert "@main: Function" in tree
    assert ":: ?" not in tree
