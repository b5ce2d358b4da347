import kit
from kit.ui.base.exports import save_new
from tests.ui.messages import ask, move


def test_saving_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explorer = kit.explorer(seed=5)
    for action in ("save_program", "save_program", "save_picture", "save_table"):
        ask(explorer.exports_panel, action)
    assert "no table" in explorer.banner.problem["message"]
    programs = list(tmp_path.glob("saved/*.relay"))
    assert [kit.load(path).same_as(explorer.program) for path in programs] == [True, True]
    assert [path.read_text() for path in tmp_path.glob("saved/*.svg")] == [
        explorer.viewer.picture["svg"]
    ]
    assert save_new(tmp_path, "../<text>.relay", "").parent == tmp_path


def test_saved_as_offers_the_file_and_goes_with_its_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explorer = kit.explorer(depth=1)
    ask(explorer.exports_panel, "save_program")
    (notice,) = explorer.banner.messages
    name, text = notice["file"]
    assert notice["text"] == f"Saved as {tmp_path / 'saved' / name}"
    assert text == explorer.program.astext()
    move(explorer, seed=1)
    assert explorer.banner.messages == []


def test_a_file_that_cannot_be_saved_can_still_be_downloaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved").touch()
    explorer = kit.explorer(depth=1)
    ask(explorer.exports_panel, "save_program")
    assert "Cannot save" in explorer.banner.problem["message"]
    assert explorer.banner.messages[0]["file"][1] == explorer.program.astext()


def test_copied_goes_when_the_code_changes_with_no_act_of_the_user():
    explorer = kit.explorer(depth=1)
    ask(explorer.exports_panel, "report_copy", code=explorer.cell, is_copied=True)
    assert explorer.banner.messages[0]["text"].startswith("Copied")
    explorer.targets_panel.ticked = ["llvm"]
    assert explorer.banner.messages == []
