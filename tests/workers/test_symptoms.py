import pytest

from kit.runner.faults.records import known_faults
from kit.workers.symptoms import Died

SEGFAULT = "SIGSEGV (Segmentation fault)"


def log_with(*functions, printed=""):
    frames = "".join(f'  File "<unknown>", line 0, in {function}\n' for function in functions)
    return f"{printed}!!!!!!! Segfault encountered !!!!!!!\n{frames}"


def test_a_real_segfault_names_the_function_that_crashed(run_text):
    fault = next(known for known in known_faults() if known.name == "if-branch-storage")
    row = run_text(fault.program_path.read_text())[0]
    assert row.message == f"{SEGFAULT} in tvm::runtime::memory::StorageObj::AllocTensor"


@pytest.mark.parametrize(
    ("functions", "wanted"),
    [
        (["0x7f67", "tvm::ffi::Object::DecRef()", "tvm::relax::A::B(int)"], "tvm::relax::A::B"),
        (["void tvm::relax::Visit<int>(int)", "tvm::relax::Outer()"], "tvm::relax::Visit"),
        (["tvm::RelaxExpr tvm::relax::Visit<int>(int)"], "tvm::relax::Visit"),
        (["_PyObject_Call", "std::vector<tvm::relax::Var>::clear()"], ""),
    ],
)
def test_the_place_is_the_innermost_of_tvms_own_functions(functions, wanted):
    death = Died.of(-11, log_with(*functions, printed="a: b\n[0] x.cc: Warning: c\n"))
    assert (death.signal, death.function, death.last_line) == ("SIGSEGV", wanted, "a: b")


def test_a_death_with_no_log_has_only_its_status():
    death = Died.of(3, "")
    assert (str(death), death.signal) == ("Exit status 3", None)
