import pytest

from kit.runner.endings import describe_death, split_death
from kit.runner.faults import known_faults

SEGFAULT = "SIGSEGV (Segmentation fault)"


def log_with(*functions, printed=""):
    frames = "".join(f'  File "<unknown>", line 0, in {each}\n' for each in functions)
    return f"{printed}!!!!!!! Segfault encountered !!!!!!!\n{frames}"


def test_a_real_segfault_names_the_function_that_it_struck_in(run_text):
    fault = next(each for each in known_faults() if each.name == "if-branch-storage")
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
    message = describe_death(-11, log_with(*functions, printed="a: b\n[0] x.cc: Warning: c\n"))
    assert split_death(message) == (SEGFAULT, wanted, "a: b")


def test_a_death_with_no_log_has_only_its_status():
    assert describe_death(3, "") == "Exit status 3"
    assert split_death("Exit status 3") == ("Exit status 3", "", "")
