import pytest

from kit import limits
from tests.limits.mutants import LOWERED, MUTATIONS, is_accepted, mutant


@pytest.fixture(autouse=True)
def lowered_limits(monkeypatch):
    for name, value in LOWERED.items():
        monkeypatch.setattr(limits, name, value)


@pytest.mark.parametrize(
    "seeds", [range(20), pytest.param(range(20, 320), marks=pytest.mark.slow)], ids=len
)
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_mutant_gets_a_located_message_or_works(mutation, seeds):
    accepted = []
    for seed in seeds:
        text = mutant(mutation, seed)
        try:
            accepted.append(is_accepted(text))
        except Exception as error:
            error.add_note(f"Seed {seed}:\n{text}")
            raise
    assert set(accepted) == {True, False}


@pytest.mark.parametrize(
    "text",
    [
        f"""def @main(%x: Tensor[(1, 1, 9), float32]) {{
          nn.max_pool1d(%x, pool_size=[1], strides=[{2**63 - 1}i64], dilation=[{2**62}i64])
        }}""",
        """def @main(%x: Tensor[(1, 1, ?), float32]) {
          nn.max_pool1d(%x, pool_size=[3], padding=[1])
        }""",
        "def @main(%x: Tensor[(?), int8], %y: Tensor[(2), int8]) { slice_like(%x, %y, axes=[0]) }",
        f'@R.function\ndef main(x: R.Tensor((2,), "int8")):\n    return {10**19}',
    ],
    ids=["stride", "window over ?", "slice of ?", "number"],
)
def test_regressions_found_by_longer_fuzzing(text):
    assert is_accepted(text)
