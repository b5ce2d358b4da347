import re
from pathlib import Path

import pytest

import kit
from kit.formats.registry import FORMATS
from kit.ops import table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_in(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return blocks_in(page.read_text(encoding="utf-8"), language)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize("page", pages_with("relay"))
def test_relay_examples_run_on_tvm(page):
    rows = kit.run(map(kit.parse, blocks(page, "relay")), timed=False)
    assert set(rows.verdict) == {"ok"}


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Run blocks of Python in one namespace, and afterwards undo what they registered."""

    def run(examples):
        names = {"kit": kit, "__name__": "__main__"}
        for example in examples:
            exec(example, names)
        return names

    monkeypatch.chdir(tmp_path)
    formats = list(FORMATS)
    yield run
    FORMATS[:] = formats
    table._table.pop("square", None)


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples_run(page, run_examples):
    run_examples(blocks(page, "python"))


@pytest.fixture
def chain_example(run_examples):
    manual = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    section = manual.partition("## A program format")[2].partition("\n## ")[0]
    return run_examples(blocks_in(section, "python"))


def test_the_example_format_is_found_drawn_and_checked(chain_example):
    assert chain_example["chain"].steps == ("abs", "negative")
    assert ">negative<" in Path("example.svg").read_text(encoding="utf-8")
    (row,) = chain_example["results"].itertuples()
    assert (row.verdict, row.judge) == ("ok", "NumPy")
    with pytest.raises(kit.InputError, match="unknown operator 'exit'"):
        kit.parse("chain: exit")

    # With a wrong oracle, the same run must fail.
    chain_example["OPERATORS"]["negative"] = abs
    rows = kit.run(chain_example["chain"], inputs={"x": [1, -2, 3, 0]}, timed=False)
    assert (rows.verdict[0], rows.outputs[0][0].tolist()) == ("mismatch", [-1, -2, -3, 0])


@pytest.mark.slow
def test_the_example_format_can_be_exported(chain_example):
    chain_example["OPERATORS"]["negative"] = abs
    repro = kit.export(chain_example["chain"], "llvm")
    assert repro.confirmed
    assert repro.files()["program.chain"] == b"chain: abs negative\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose_of(page))
    )
    for path, anchor in links:
        linked = page.parent / path if path else page
        assert linked.exists()
        assert not anchor or anchor in anchors_in(linked), f"{path}#{anchor}"
