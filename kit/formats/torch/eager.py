"""Queries to PyTorch about one model. They run in a worker, since a model may crash or hang."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from kit.errors import InputError
from kit.formats.torch.graph import OWN_NAMES, TorchFunction, TorchGraph
from kit.ir.types import ANY, TensorType
from kit.ops.tensor import Array
from kit.semantics.inputs import Inputs
from kit.workers.environment import Environment
from kit.workers.pool import shared_pool
from kit.workers.probes import with_probe
from kit.workers.supervisor import CancelCheck, Limits


def need_torch(what: str) -> None:
    if not find_spec("torch"):
        raise InputError(f"{what} needs PyTorch: pip install 'relay-lab[torch]'")


@dataclass(frozen=True)
class EagerRuns:
    outputs: Sequence[Array]
    #: The outputs in `float64`, with another `choice` wherever PyTorch leaves one open, and with
    #: the `drift` of long sums. A run that failed or was not needed is absent.
    variants: Mapping[str, Sequence[Array]]
    #: The outputs on perturbed inputs or weights.
    neighbours: Sequence[Sequence[Array]] = ()
    #: The first operator that drew `random` numbers, returned a `nan`, or made an undefined `cast`.
    notes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Eager:
    """Each method raises `Failure` if PyTorch fails."""

    #: The bytes of a `.pt2` file, or source that defines `program`.
    model: bytes | str
    check_cancel: CancelCheck = lambda: None

    def read(
        self, probe: str = "reading_probe", function: str = "describe", **arguments: Any
    ) -> tuple[TorchGraph, list[Array]]:
        """Return the graph that the probe describes, and the inputs with which it was exported."""
        with self._folder() as folder:
            described = self._call(probe, function, folder, taken=OWN_NAMES, **arguments)
            if "refusal" in described:
                raise InputError(f"The model is not supported: {described['refusal']}")
            arrays, names = _loaded(folder / "arrays.npz"), described["weights"]
        types = {
            name: TensorType(tuple(ANY if size is None else size for size in shape), dtype)
            for name, (shape, dtype) in described["types"].items()
        }
        weights = dict(zip(names, arrays, strict=False))
        forward = TorchFunction.of(described["forward"])
        return TorchGraph(forward, weights, types), arrays[len(names) :]

    def run(
        self, input_sets: Sequence[Inputs], nudge: float | None = None, decomposed: bool = False
    ) -> EagerRuns:
        """Run the first set. Given the size of a perturbation, make the other runs too."""
        with self._folder() as folder:
            for at, inputs in enumerate(input_sets):
                np.savez(folder / f"in{at}.npz", *inputs.values())
            options = {"sets": len(input_sets), "nudge": nudge, "decomposed": decomposed}
            facts = self._call("oracle_probe", "run_eagerly", folder, **options)
            runs = {file.stem: _loaded(file) for file in sorted(folder.glob("[!i]*.npz"))}
        neighbours = [runs.pop(name) for name in list(runs) if name.startswith("near")]
        return EagerRuns(runs.pop("eager"), runs, neighbours, **facts)

    def ask(self, probe: str, function: str) -> Any:
        with self._folder() as folder:
            return self._call(probe, function, folder)

    def archive(self) -> bytes:
        with self._folder() as folder:
            self._call("oracle_probe", "save_archive", folder)
            return (folder / "saved.pt2").read_bytes()

    @contextlib.contextmanager
    def _folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="relay-lab-") as name:
            if isinstance(self.model, bytes):
                Path(name, "model.pt2").write_bytes(self.model)
            else:
                Path(name, "model.py").write_text(self.model, "utf-8")
            yield Path(name)

    def _call(self, probe: str, function: str, folder: Path, **arguments: Any) -> Any:
        script = with_probe(f"kit.formats.torch.{probe}")
        # A file can run any code, which could change what PyTorch does for the next model.
        shares = isinstance(self.model, str)
        with (
            shared_pool().borrow(Environment(), self.check_cancel) as worker,
            worker.job(script, Limits(), self.check_cancel, reuse=shares) as job,
        ):
            answer = job.ask("call", name=function, arguments=arguments | {"folder": str(folder)})
            job.keep = shares
            return answer["result"]


def _loaded(file: Path) -> list[Array]:
    with np.load(file, allow_pickle=False) as arrays:
        return list(arrays.values())
