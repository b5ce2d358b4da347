import kit
from kit.ui.exports import save_new
from tests.ui.messages import ask


def test_saving_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explorer = kit.explorer(seed=5)
    for action in ("save_program", "save_program", "save_picture", "save_table"):
        ask(explorer.exports_panel, action)
    assert "no table" in explorer.banner.problem["message"]
    programs = list(tmp_path.glob("saved/*.relay"))
    assert [kit.load(path).same_as(explorer.program) for path in programs] == [True, True]
    assert [path.read_text() for path in tmp_path.glob("saved/*.svg")] == [explorer.program.svg()]
    assert save_new(tmp_path, "../<text>.relay", "").parent == tmp_path
