"""Rules for the layout that the import linter cannot state."""

import ast
from collections import defaultdict

from tests.paths import ROOT


def nodes_in(folder, pattern, kind):
    for path in sorted((ROOT / folder).rglob(pattern)):
        tree = ast.parse(path.read_text())
        yield from ((path, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, node in nodes_in("kit", "*.py", ast.ClassDef):
        if "catalogue" not in path.parts:
            homes[node.name].append(path.name)
    assert {name: paths for name, paths in homes.items() if paths[1:]} == {}


def test_test_modules_do_not_import_each_other():
    imports = nodes_in("tests", "test_*.py", ast.ImportFrom)
    assert [(path.name, x.module) for path, x in imports if ".test_" in (x.module or "")] == []


def test_the_tests_mirror_the_packages():
    folders = (path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/**/test_*.py"))
    homes = (ROOT / "kit" / folder for folder in folders)
    assert {
        home for home in homes if not (home.is_dir() or home.with_suffix(".py").exists())
    } == set()
