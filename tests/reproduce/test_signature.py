import pytest

from kit.reproduce.signature import failing_input_set, signature_of
from kit.runner.rows import Row, Verdict

OPERATOR = 'ir.Op(span=None, name="{}", arguments=(), num_inputs=1, support_level=10)'
UNDEFINED = "InternalError: Check failed: (it != map.end()) is false: Var {} is not defined"
LLVM = "InternalError: LLVM module verification failed with the following errors: \n{}"
GCC = "RuntimeError: Compilation error:\n/tmp/{}/lib0.c: In function:\nlib0.c:{}: error: no inff"


def signature(verdict, message, stage="run"):
    return signature_of(Row("p", "llvm", "0.27", Verdict(verdict), stage, message=message))


@pytest.mark.parametrize(
    ("verdict", "one", "other"),
    [
        ("error", UNDEFINED.format("negative"), UNDEFINED.format("lv3")),
        (
            "error",
            "Error: Check failed: a == b (1 vs. 0) : x",
            "Error: Check failed: a == b (7 vs. 2) : x",
        ),
        ("error", "TVMError: uint32 not handled", "Input set 2 of 4: TVMError: uint8 not handled"),
        (
            "error",
            "ValueError: got R.Tensor((3, 2), 'int8')",
            "ValueError: got R.Tensor((), 'bool')",
        ),
        (
            "error",
            LLVM.format("Invalid types\n %9 = fcmp"),
            LLVM.format("Invalid types\n %12 = fcmp"),
        ),
        ("error", GCC.format("abc", 15), GCC.format("xyz", 230)),
        ("crash", "SIGSEGV (Segmentation fault)", "SIGSEGV (Segmentation fault): a stray warning"),
        ("crash", "SIGSEGV (Segmentation fault)", "SIGSEGV (Segmentation fault) in tvm::relax::F"),
        ("crash", "SIGABRT (Aborted): free(): invalid size", "SIGABRT (Aborted): corrupted size"),
        ("mismatch", "output 0: expected 1, got 0", "output 2[1]: expected nan, got 3.5"),
    ],
)
def test_what_is_the_programs_own_does_not_count(verdict, one, other):
    assert signature(verdict, one) == signature(verdict, other)


@pytest.mark.parametrize(
    ("verdict", "one", "other"),
    [
        (
            "error",
            f"Unresolved {OPERATOR.format('tirx.fabs')}",
            f"Unresolved {OPERATOR.format('tirx.erf')}",
        ),
        ("error", UNDEFINED.format("x"), UNDEFINED.format("x").replace("map", "groups")),
        ("error", LLVM.format("Invalid types"), LLVM.format("Instruction does not dominate")),
        ("crash", "SIGSEGV (Segmentation fault)", "SIGFPE (Floating point exception)"),
        ("mismatch", "output 0: expected 1, got 0", "output 0: expected int32, got int64"),
        ("mismatch", "expected 3 outputs, got 2", "The run changed its input %x"),
    ],
)
def test_other_failures_have_other_signatures(verdict, one, other):
    assert signature(verdict, one) != signature(verdict, other)


def test_the_stage_counts():
    assert signature("crash", "SIGSEGV", "FuseOps") != signature("crash", "SIGSEGV", "run")


def test_the_failing_input_set_is_read_from_the_row():
    row = Row("p", "llvm", "0.27", Verdict.CRASH, "run", message="Input set 3 of 4: SIGSEGV")
    assert failing_input_set(row) == 2
