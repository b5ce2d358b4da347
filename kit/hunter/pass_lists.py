"""Random lists of passes that TVM should accept, and that should keep a program's meaning.

Left out are passes that change what `main` takes or gives, that approximate, that serve another
device or code generator, and those of TVM's last lowering, each of which needs the one before.
"""

import random
from collections.abc import Collection

from kit.runner.target import Target

#: Those that may run on Relax at any point.
_TIDYING = (
    *("CanonicalizeBindings", "DeadCodeElimination", "EliminateCommonSubexpr"),
    *("ExpandTupleArguments", "FoldConstant", "InlinePrivateFunctions", "LambdaLift", "Normalize"),
    *("NormalizeGlobalVar", "RemoveUnusedOutputs", "RemoveUnusedParameters", "TopologicalSort"),
)
#: Those that look for operators, and so come before `LegalizeOps`.
_ON_OPERATORS = (
    *("AdjustMatmulOrder", "CombineParallelMatmul", "DataflowUseInplaceCalls"),
    *("DecomposeOpsForInference", "ExpandMatmulOfSum", "FoldBatchnormToConv2D"),
    *("FuseTransposeMatmul", "OptimizeLayoutTransform", "RemoveRedundantReshape"),
    *("ReorderPermuteDimsAfterConcat", "ReorderTakeAfterMatmul"),
)
_FUSION = ("AnnotateTIROpPattern", "FuseOps", "FuseTIR")
_RELAX = (
    *("ConvertToDataflow", "LegalizeOps", "RewriteDataflowReshape", "ToNonDataflow"),
    *_TIDYING,
    *_ON_OPERATORS,
    *_FUSION,
)
_RELAY = (
    *("BackwardFoldScaleAxis", "CanonicalizeCast", "CanonicalizeOps", "CombineParallelBatchMatmul"),
    *("CombineParallelConv2D", "CombineParallelDense", "DeadCodeElimination", "DynamicToStatic"),
    *("EliminateCommonSubexpr", "FlattenAtrousConv", "FoldConstant", "FoldExplicitPadding"),
    *("FoldScaleAxis", "ForwardFoldScaleAxis", "Inline", "Legalize", "PartialEvaluate"),
    *("RemoveUnusedFunctions", "SimplifyExpr", "SimplifyInference", "ToANormalForm"),
    "ToBasicBlockNormalForm",
)
_LONGEST = 6


def drawable(target: Target, offered: Collection[str]) -> tuple[str, ...]:
    assert target.build
    return tuple(
        each for each in (_RELAY if target.build.needs_relay else _RELAX) if each in offered
    )


def relay_passes(dice: random.Random, offered: Collection[str]) -> tuple[str, ...]:
    return _some(dice, [each for each in _RELAY if each in offered], _LONGEST)


def relax_passes(dice: random.Random, offered: Collection[str]) -> tuple[str, ...]:
    # Most rewrites look only inside dataflow blocks.
    passes = ["ConvertToDataflow"] * (dice.random() < 0.85)
    passes += _some(dice, [*_TIDYING, *_ON_OPERATORS], _LONGEST)
    if dice.random() < 0.3:
        passes += ["LegalizeOps", *_some(dice, [*_TIDYING, "RewriteDataflowReshape"], 2)]
        if dice.random() < 0.5:
            passes += [*_FUSION, *_some(dice, [*_TIDYING, "ToNonDataflow"], 2)]
    return tuple(each for each in passes if each in offered)


def _some(dice: random.Random, names: list[str], most: int) -> tuple[str, ...]:
    return tuple(dice.choices(names, k=dice.randint(1, most)))
