import pytest

from kit.ir.types import TensorType
from kit.reproduce.signature import signatures_in
from kit.runner.rows import Row
from kit.runner.signature import Signature
from kit.semantics.mismatches import ChangedInput, WrongCount, WrongType, WrongValue
from kit.semantics.verdict import Verdict
from kit.workers.symptoms import Died, Raised

OPERATOR = 'ir.Op(span=None, name="{}", arguments=(), num_inputs=1, support_level=10)'
UNDEFINED = "InternalError: Check failed: (it != map.end()) is false: Var {} is not defined"
LLVM = "InternalError: LLVM module verification failed with the following errors: \n{}"
GCC = "RuntimeError: Compilation error:\n/tmp/{}/lib0.c: In function:\nlib0.c:{}: error: no inff"
WRONG_VALUE = WrongValue(0, (), 1, 0, 0, 1, 1)


def signature(symptom, stage="run", **fields):
    """A text stands for the exception that prints so."""
    if isinstance(symptom, str):
        symptom = Raised(*symptom.split(": ", 1))
    verdict = getattr(symptom, "verdict", Verdict.MISMATCH)
    return Row("p", "llvm", "0.27", verdict, stage, symptom=symptom, **fields).signature


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (UNDEFINED.format("negative"), UNDEFINED.format("lv3")),
        ("Error: Check failed: a == b (1 vs. 0) : x", "Error: Check failed: a == b (7 vs. 2) : x"),
        ("TVMError: uint32 not handled", "TVMError: uint8 not handled"),
        ("ValueError: got R.Tensor((3, 2), 'int8')", "ValueError: got R.Tensor((), 'bool')"),
        (LLVM.format("Invalid types\n %9 = fcmp"), LLVM.format("Invalid types\n %12 = fcmp")),
        (GCC.format("abc", 15), GCC.format("xyz", 230)),
        (Died(-11), Died(-11, last_line="a stray warning")),
        (Died(-11), Died(-11, "tvm::relax::F")),
        (Died(-6, last_line="free(): invalid size"), Died(-6, last_line="corrupted size")),
        (WRONG_VALUE, WrongValue(2, (1,), float("nan"), 3.5, 0.1, 2, 4)),
    ],
)
def test_what_is_the_programs_own_does_not_count(one, other):
    assert signature(one) == signature(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            f"Error: Unresolved {OPERATOR.format('tirx.fabs')}",
            f"Error: Unresolved {OPERATOR.format('tirx.erf')}",
        ),
        (UNDEFINED.format("x"), UNDEFINED.format("x").replace("map", "groups")),
        (LLVM.format("Invalid types"), LLVM.format("Instruction does not dominate")),
        (Died(-11), Died(-8)),
        (WRONG_VALUE, WrongType(0, TensorType((), "int32"), TensorType((), "int64"))),
        (WrongCount(3, 2), ChangedInput("x")),
    ],
)
def test_other_failures_have_other_signatures(one, other):
    assert signature(one) != signature(other)


def test_the_stage_counts():
    assert signature(Died(-11), "FuseOps") != signature(Died(-11), "run")


def test_the_input_set_does_not_count():
    assert signature(WRONG_VALUE, input_set=2, input_sets=4) == signature(WRONG_VALUE)


@pytest.mark.parametrize(
    ("last_line", "raised"),
    [
        ("AssertionError", Raised("AssertionError", "")),
        ("tvm.error.OpNotImplemented: no Foo", Raised("OpNotImplemented", "no Foo")),
    ],
)
def test_any_exception_is_recognised_in_a_scripts_output(last_line, raised):
    seen = list(signatures_in(1, f"Traceback (most recent call last):\n  ...\n{last_line}\n"))
    assert any(map(Signature.of(Verdict.ERROR, "parse", raised).matches, seen))
    assert not any(map(Signature(Verdict.CRASH, "parse", "").matches, seen))
