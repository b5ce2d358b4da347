"""How many bugs in TVM's lowering `relay-lab run` catches with its defaults and no inputs given.

    python -m benchmarks.planted_bugs [NAME ...]

Each bug of planted_bugs.toml is put alone into a copy of the kit's TVM, and a program of one
operator is run on that copy. The bug is caught if the verdict is `mismatch` and the same program is
`ok` on the copy with nothing planted. No planted bug may get the name of a catalogued fault.
"""

import argparse
import importlib.util
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
from contextlib import contextmanager
from pathlib import Path

import onnx

import kit
from kit.runner.case import Case

GOAL = 0.9
MODULE = """\
@I.ir_module
class Module:
    @R.function
    def main({parameters}):
        return {call}
"""


def read_bugs():
    """An entry that is `like` another plants the same bug, and shows it with its own program."""
    bugs = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    edit = ("file", "after", "old", "new")
    return {
        name: {key: value for key, value in bugs[bug.get("like", name)].items() if key in edit}
        | bug
        for name, bug in bugs.items()
    }


def write_program(name, bug, folder):
    if "onnx" in bug:
        path = folder / f"{name}.onnx"
        header = '<ir_version: 8, opset_import: ["" : 17]>'
        onnx.save(onnx.parser.parse_model(f"{header} {bug['onnx']}"), path)
        return path
    types = [(param, *text[:-1].split("[")) for param, text in bug["inputs"].items()]
    if "relay" in bug:
        path = folder / f"{name}.relay"
        parameters = ", ".join(f"%{x}: Tensor[({shape}), {dtype}]" for x, dtype, shape in types)
        path.write_text(f"def @main({parameters}) {{ {bug['relay']} }}\n")
    else:
        path = folder / f"{name}.py"
        parameters = ", ".join(f'{x}: R.Tensor(({shape},), "{dtype}")' for x, dtype, shape in types)
        path.write_text(MODULE.format(parameters=parameters, call=bug["relax"]))
    return path


def operators_of(name, bug, folder):
    """Returns the operators that the bug's program uses, by their names in Relay."""
    case = Case.of(kit.load(write_program(name, bug, folder)), None, lambda: None)
    return {construct for construct in case.reading.constructs if construct[0].islower()}


def copy_tvm(folder):
    """Returns a Python with its own copy of TVM and the kit's other packages, and that copy."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    original = Path(importlib.util.find_spec("tvm").origin).parent
    for package in original.parent.iterdir():
        if package != original and package.suffix != ".pth":
            (packages / package.name).symlink_to(package)
    return folder / "bin" / "python", shutil.copytree(original, packages / "tvm")


@contextmanager
def planted(bug, tvm):
    lowering = "" if "/" in bug["file"] else "relax/transform/legalize_ops"
    path = tvm / lowering / bug["file"]
    text = path.read_text()
    start = text.index(bug["old"], text.index(bug.get("after", "")))

    def write(source):
        path.write_text(source)
        Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)

    write(text[:start] + bug["new"] + text[start + len(bug["old"]) :])
    try:
        yield
    finally:
        write(text)


def rows_of(programs, python):
    command = [sys.executable, "-m", "kit.cli", "run", *programs, "--tvm", python, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def main():
    bugs = {name: bug for name, bug in read_bugs().items() if "drawn" not in bug}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these bugs")
    names = parser.parse_args().names or list(bugs)
    if unknown := set(names) - set(bugs):
        parser.error(f"there is no bug {min(unknown)}")
    caught, named = [], []
    with tempfile.TemporaryDirectory() as scratch:
        python, tvm = copy_tvm(Path(scratch) / "environment")
        programs = {name: write_program(name, bugs[name], Path(scratch)) for name in names}
        unplanted = [row for row in rows_of(programs.values(), python) if row["verdict"] != "ok"]
        spoilt = {Path(row["program"]).stem for row in unplanted}
        for row in unplanted:
            print(f"with no bug, {Path(row['program']).stem}: {row['verdict']}: {row['message']}")
        for name, program in programs.items():
            with planted(bugs[name], tvm):
                row = rows_of([program], python)[0]
            if row["verdict"] == "mismatch" and name not in spoilt:
                caught.append(name)
            if row["known"]:
                named.append(name)
            print(f"{name:42} {row['verdict']:12} {row['known'] or ''}".rstrip(), flush=True)
    print(f"\n{len(caught)} of {len(names)} caught ({len(caught) / len(names):.0%})")
    print(f"missed: {', '.join(name for name in names if name not in caught) or 'none'}")
    print(f"given a catalogued name: {', '.join(named) or 'none'}")
    print(f"not ok with no bug planted: {', '.join(sorted(spoilt)) or 'none'}")
    return len(caught) < GOAL * len(names) or bool(named or spoilt)


if __name__ == "__main__":
    sys.exit(main())
