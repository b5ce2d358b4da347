import pytest

import kit
from kit.errors import Misspelt
from kit.formats.tvmscript.allow_list import SCALAR_TYPE
from kit.upstream.script_names import NAMESPACES, script_names
from kit.workers.pool import call_script
from tests.hunter.hunts import run_command
from tests.marks import releases

REPORT = """It fails:

```python
@R.function
def main(x: R.Tensor((2,), "float32")):
    {}
    return y
```
"""
LIST_NAMES = """
def list_names(namespaces):
    from tvm.script.parser.core.entry import _default_globals

    found = []
    for namespace in namespaces:
        try:
            members = dir(eval(namespace, _default_globals()))
        except AttributeError:
            continue
        found += [namespace + "." + name for name in members if not name.startswith("_")]
    return found
"""


@pytest.mark.parametrize(
    ("statement", "meant"),
    [
        ("y = R.addd(x, x)", "R.add"),
        ("y = R.epx(x)", "R.exp"),
        ("y = R.Matmul(x, x)", "R.matmul"),
        ("y = R.nn.sofmax(x)", "R.nn.softmax"),
        ("y = R.nnn.relu(x)", "R.nn"),
        ("y = R.relu(x)", "R.nn.relu"),
        ("y = relax.op.subtact(x, x)", "R.subtract"),
        ("y: R.Tensr((2,)) = x", "R.Tensor"),
        ("y = R.prim_value(T.flaot32(1))", "T.float32"),
        ("y = R.emit_tee(x)", "R.emit_te"),
        ("y = R.call_py_func('f', R.abss(x))", "R.abs"),
    ],
)
def test_a_typo_gets_a_correction_with_its_line(statement, meant):
    with pytest.raises(Misspelt, match=rf"^<text>:6: .*; did you mean {meant}\?$"):
        kit.parse(REPORT.format(statement))


@pytest.mark.parametrize(
    "name", ["R.emit_te", "R.call_py_func", "R.ccl.allreduce", "T.ptx_mma", "R.my_forks_operator"]
)
def test_a_real_name_or_one_like_no_other_still_needs_trust(name):
    with pytest.raises(kit.NeedsTrust, match=name):
        kit.parse(REPORT.format(f"y = {name}(x)"))


def test_trust_leaves_the_name_to_tvm_which_may_be_a_fork():
    assert "R.addd" in kit.parse(REPORT.format("y = R.addd(x, x)"), trust=True).astext()


def test_the_command_corrects_a_typo_and_does_not_ask_for_trust(tmp_path):
    (file := tmp_path / "issue.md").write_text(REPORT.format("y = R.addd(x, x)"))
    done = run_command("run", file)
    assert done.returncode == 2
    assert "issue.md:6: TVMScript has no R.addd; did you mean R.add?" in done.stderr
    assert "--trust" not in done.stderr


@pytest.mark.parametrize("release", releases(slow=True))
def test_every_name_of_each_release_is_listed(need_tvm, release):
    names = call_script(need_tvm(release), LIST_NAMES, "list_names", namespaces=NAMESPACES)
    assert "R.nn.relu" in names
    assert [name for name in set(names) - script_names() if not SCALAR_TYPE.fullmatch(name)] == []
