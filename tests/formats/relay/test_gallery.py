import pytest

import kit
from kit.formats.relay.gallery import list_examples

FAULTS = {
    "fault-crash": ("crash", "if-branch-storage"),
    "fault-wrong-value": ("mismatch", "norm-ignores-flags"),
}


@pytest.mark.parametrize("name", [entry.name for entry in list_examples()])
def test_an_example_runs_on_tvm_as_it_says(name):
    table = kit.run(kit.example(name), timed=False)
    expected = [FAULTS[name], ("ok", FAULTS[name][1])] if name in FAULTS else [("ok", None)]
    assert list(zip(table.verdict, table.known, strict=True)) == expected


def test_the_gallery_is_a_table_and_a_wrong_name_lists_it():
    table = kit.examples().set_index("name")
    assert table.title["tree"] == "An expression tree"
    assert table.notice.str.endswith(".").all()
    with pytest.raises(kit.InputError, match=r"no example 'trie'\. Choose from conv-net, map-fold"):
        kit.example("trie")
