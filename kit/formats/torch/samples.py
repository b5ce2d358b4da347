"""PyTorch's operator samples, from the table that its own tests use."""

from collections.abc import Collection

from kit.errors import InputError
from kit.formats.sampling import Sampler, Variation
from kit.formats.torch.eager import Eager
from kit.formats.torch.model import TorchModel
from kit.ir.types import DTYPES
from kit.workers.supervisor import Failure


class TorchSampler(Sampler):
    packages, extra = ("torch", "expecttest"), "torch"
    variations = {  # noqa: RUF012
        Variation.DTYPE: 4,
        Variation.MIXED_DTYPES: 1,
        Variation.NEGATIVE_AXES: 1,
        Variation.SCALAR: 1,
        Variation.CONSTANT: 1.5,
        Variation.DYNAMIC: 2,
        Variation.CHAIN: 1,
    }

    def operators(self) -> list[str]:
        try:
            return list(Eager("").ask("sample_probe", "sampled_operators"))
        except Failure as failure:
            raise InputError(f"PyTorch's samples cannot be read: {failure.message}") from None

    def drawn(
        self, operator: str, variations: Collection[Variation], seed: int, name: str
    ) -> TorchModel:
        wanted = {"operator": operator, "variations": list(variations), "dtypes": list(DTYPES)}
        try:
            read = Eager("").read("sample_probe", "describe_sample", seed=seed, **wanted)
        except Failure as failure:
            raise InputError(f"PyTorch fails on the sample: {failure.message}") from None
        model = TorchModel.described(*read, name).with_example()
        if doubt := model.why_unfit_as_a_sample(is_standard=not variations):
            raise InputError(doubt)
        return model
