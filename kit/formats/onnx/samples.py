"""ONNX's node tests, which the `onnx` package generates."""

import functools
import random
import warnings
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from kit.errors import InputError
from kit.formats.onnx.model import OnnxModel
from kit.formats.onnx.variations import KEEP_THE_RESULT, NodeTest, is_plain
from kit.formats.sampling import Sampler, Variation

#: How often to draw a test whose tensors have dtypes that the kit lacks, such as float8.
_EXOTIC_SHARE = 0.02


class OnnxSampler(Sampler):
    packages, extra = ("onnx", "onnxruntime"), "onnx"
    variations = {  # noqa: RUF012
        Variation.DTYPE: 3,
        Variation.OPSET: 2,
        Variation.NEGATIVE_AXES: 1,
        Variation.SCALAR: 1,
        Variation.CONSTANT: 5,
        Variation.COMPUTED_SHAPE: 1,
        Variation.DYNAMIC: 2,
        Variation.CHAIN: 1,
    }

    def operators(self) -> list[str]:
        return sorted(_tests())

    def drawn(
        self, operator: str, variations: Collection[Variation], seed: int, name: str
    ) -> OnnxModel:
        rng, tests = random.Random(seed), _tests()[operator]
        # An expanded test has the operator's definition in place of it, so it is a chain already.
        may_expand = Variation.CHAIN in variations and rng.random() < 1 / 2
        tests = [test for test in tests if ("_expanded" in test.name) == may_expand] or tests
        [chosen] = rng.choices(tests, list(map(_weight, tests)))
        inputs, outputs = chosen.data_sets[0]
        test = NodeTest(chosen.model, inputs, outputs, rng)
        made = [variation for variation in Variation if variation in variations]
        made = [variation for variation in made if test.vary(variation)]
        model = test.model(name)
        if made:
            model = model.with_inferred_outputs()
        if doubt := model.why_unfit_as_a_sample(is_standard=KEEP_THE_RESULT.issuperset(made)):
            raise InputError(doubt)
        return model


@functools.cache
def _tests() -> dict[str, list[Any]]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = {test.name: test for test in collect_testcases(None)}
    by_operator = defaultdict(list)
    for name, test in tests.items():
        model: Any = tests.get(name.partition("_expanded")[0], test).model
        by_operator[model.graph.node[-1].op_type].append(test)
    return by_operator


def _weight(test: Any) -> float:
    inputs, outputs = test.data_sets[0]
    return 1 if all(map(is_plain, (*inputs, *outputs))) else _EXOTIC_SHARE
