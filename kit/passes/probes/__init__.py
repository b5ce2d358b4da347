"""Code that is added to a back end's script, and so runs in a worker, on any TVM from 0.19.

A probe imports nothing from the kit, and defines no name that a script has.
"""

from importlib.resources import files

_PROBES = ("tree.py", "flaws.py", "recorder.py")
_ENTRY_POINTS = """
def record_build(journal, printing_seconds):
    with open(journal, "w", encoding="utf-8") as file:
        BuildRecorder(file, printing_seconds, relax_tree, module_flaw).record(globals())


def parsed_tree():
    return relax_tree(parse())
"""


def with_probes(script: str) -> str:
    probes = (files(__name__).joinpath(name).read_text("utf-8") for name in _PROBES)
    return "\n\n".join([script, *probes, _ENTRY_POINTS])
