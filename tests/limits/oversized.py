"""Files that exceed the limits, and the commands that read them.

When run as a script, this caps its own memory, tries every case in the working folder, and prints
each exit status and output as JSON. All cases share one process, since it is slow to start.
"""

import contextlib
import io
import itertools
import json
import resource
import sys
import zipfile
from pathlib import Path

import numpy as np

from kit import cli, limits

MEMORY_CAP = 2**30
TERABYTE = "1000000, 1000000"
IMAGE = "%x: Tensor[(1, 1, 4, 4), float32]"
VECTOR = "%x: Tensor[(2), float32]"


def main_of(body, before="", params="%x: int32"):
    return f"{before}\ndef @main({params}) {{\n{body}\n}}\n"


def chained(step, count, first="%x"):
    lets = (f"let %v{i + 1} = {step.replace('$', f'%v{i}')};\n" for i in range(count))
    return f"let %v0 = {first};\n{''.join(lets)}%v{count}"


def relax_of(*lines, shape="(2,)"):
    body = "".join(f"    {line}\n" for line in lines)
    return f'@R.function\ndef main(x: R.Tensor({shape}, "float32")):\n{body}'


def relax_chain(step, count, first="x"):
    lines = (f"v{i + 1} = {step.replace('$', f'v{i}')}" for i in range(count))
    return relax_of(f"v0 = {first}", *lines, f"return v{count}")


def pigeonholes(holes):
    """Return a match whose exhaustiveness needs the pigeonhole principle, so is hard to prove."""

    def arm(wanted):
        cells = (wanted.get(at, "_") for at in range(holes * (holes + 1)))
        return f"({', '.join(cells)}) => 0"

    pigeons = [range(holes * pigeon, holes * (pigeon + 1)) for pigeon in range(holes + 1)]
    arms = [arm(dict.fromkeys(pigeon, "None")) for pigeon in pigeons]
    for one, other in itertools.combinations(pigeons, 2):
        arms += [arm(dict.fromkeys(pair, "Some(_)")) for pair in zip(one, other, strict=True)]
    subject = ", ".join(["Some(%x)"] * holes * (holes + 1))
    return main_of(f"match (({subject})) {{ {', '.join(arms)} }}")


def show(text, name="program.txt"):
    Path(name).write_text(text)
    return ["show", name, "--as", "dot"]


def run(text, *options):
    Path("program.txt").write_text(text)
    return ["run", "program.txt", "--target", "reference", "--json", *options]


def run_on(name, content):
    Path(name).write_bytes(content)
    return run(main_of("%x"), "--inputs", name)


def sparse(name):
    with Path(name).open("wb") as file:
        file.truncate(2**34)
    return name


def archive(shape, unpacked_size=None):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as zipped:
        with zipped.open("x.npy", "w") as member:
            header = {"descr": "<i4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
        if unpacked_size:  # Claim this size in the zip directory.
            zipped.getinfo("x.npy").file_size = unpacked_size
    return content.getvalue()


def model_with_huge_weights():
    from onnx import TensorProto, helper

    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2**32])
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value=sparse("weights.bin"))
    output = helper.make_tensor_value_info("w", TensorProto.FLOAT, [2**32])
    model = helper.make_model(helper.make_graph([], "g", [], [output], [weights]))
    Path("model.onnx").write_bytes(model.SerializeToString())
    return ["show", "model.onnx"]


TWICE = "def @twice[A](%a: A) -> (A, A) { (%a, %a) }"
WAITING = "\n".join(f"def @f{i}[A](%a: A) {{ @f{i + 1}(%a) }}" for i in range(400))
SHARED = "".join(f"%{i + 1} = if (True) {{ %{i} }} else {{ 0 }};\n" for i in range(300))
BLOCK = 'ones(shape=[1000, 1000], dtype="int8")'
HOARD = f"def @f(%all: List[Tensor[(1000, 1000), int8]]) -> int32 {{ @f(Cons({BLOCK}, %all)) }}"
SQUARE = 'let %a = ones(shape=[400, 400], dtype="int8");'
WINDOW = "pool_size=[100000, 100000], padding=[50000]"

#: Each case returns the command's arguments and has a pattern for its output. It exits with 2.
REFUSED = {
    "huge file": (lambda: ["show", sparse("huge.relay")], "huge.relay is larger .* 1 GiB"),
    "huge inputs file": (lambda: run(main_of("%x"), "--inputs", sparse("x.npz")), "1 GiB"),
    "huge ONNX weights": (model_with_huge_weights, "its weights .* 1 GiB"),
    "many lines": (lambda: show("\n" * 2_000_000), "more than 1,000,000 lines"),
    "many programs": (lambda: show("def @main() { 1 }\n" * 1500), "more than 1,000 programs"),
    "long Relay": (lambda: show(main_of(f"%{'x' * 8_000_000}")), "8,000,000 characters"),
    "long TVMScript": (lambda: show(relax_of(f"return {'x_' * 4_000_000}")), "8,000,000 char"),
    "deep Relay": (lambda: show(main_of("-" * 3000 + "%x")), r":3:\d+: nested more than 100"),
    "deep Relay with ?": (
        lambda: show(main_of("-" * 3000 + "%x", params="%x: Tensor[(?), int8]")),
        r":3:\d+: nested more than 100",
    ),
    "deep graph bindings": (lambda: show(main_of(f"%0 = 1;{SHARED}%300")), r":\d+: nested more"),
    "deep type": (lambda: show(main_of(chained("($,)", 200))), r":103:\d+: the type .* is nested"),
    "doubling type": (lambda: show(main_of(chained("($, $)", 60))), r":16:\d+: .* 10,000 parts"),
    "doubling call": (
        lambda: show(main_of("@twice(" * 60 + "%x" + ")" * 60, TWICE)),
        r":3:\d+: .* 10,000 parts",
    ),
    "waiting functions": (
        lambda: show(main_of("1", WAITING + "def @f400[A](%a: A) { %a }")),
        r":\d+: .* annotate their result types",
    ),
    "hard match": (lambda: show(pigeonholes(8)), r":3:1: proving this match exhaustive"),
    "many axes": (
        lambda: show(main_of("expand_dims(%x, axis=0, num_newaxis=32)", params=VECTOR)),
        ":3:1: .* 32 axes",
    ),
    "many sections": (
        lambda: show(
            main_of(
                "split(%x, indices_or_sections=1000000000, axis=0)",
                params="%x: Tensor[(1000000000), int8]",
            )
        ),
        ":3:1: .* number of sections",
    ),
    "uncountable": (
        lambda: show(main_of(chained("tile($, reps=[1000000000])", 9), params=VECTOR)),
        r":6:\d+: .* more elements than fit in an int64",
    ),
    "deep TVMScript": (lambda: show(relax_of("return x" + " + x" * 400)), ":3: nested more"),
    "deeper TVMScript": (lambda: show(relax_of("return x" + " + x" * 40_000)), "nested too deep"),
    "deep notebook": (lambda: show("[" * 100_000, "a.ipynb"), "is not a notebook"),
    "deep ONNX": (
        lambda: show(f"<ir_version: 8> g ({'seq(' * 50_000}float{')' * 50_000} x) => () {{}}"),
        ":1: the model is nested more than 100",
    ),
    "deep JSON": (lambda: run_on("x.json", b"[" * 100_000), "x.json .* nested too deep"),
    "deep values": (
        lambda: run_on("x.json", b'{"x": %b}' % (b"[" * 90 + b"]" * 90)),
        "nested more",
    ),
    "archive of a terabyte": (
        lambda: run_on("x.npz", archive((10**12,), 4 * 10**12)),
        "unpacked archive .* 1 GiB",
    ),
    "archive with a false header": (lambda: run_on("x.npz", archive((10**12,))), "x.npz is not a"),
    "huge input": (
        lambda: run(main_of("%x", params=f"%x: Tensor[({TERABYTE}), int8]")),
        "%x: .* is too large for an input",
    ),
    "many large inputs": (
        lambda: run(
            main_of("1", params=", ".join(f"%x{i}: Tensor[(100000000), int8]" for i in range(99)))
        ),
        "this set of inputs is larger",
    ),
    "huge TVMScript input": (
        lambda: run(relax_of("return x", shape=f"({TERABYTE})")),
        "too large for an input",
    ),
    "long axes": (lambda: ["generate", "--max-extent", "1024"], "max_extent must be .* to 256"),
    "long axes at scale": (
        lambda: ["generate", "--max-extent", "256", "--scale", "65536"],
        "lower one of them",
    ),
}

_TOO_LARGE = r'"inconclusive".* too large for the reference interpreter, whose limit is 134,217,728'
#: These cases are accepted, but their verdict is inconclusive or unsupported.
GIVEN_UP = {
    "zeros": (lambda: run(main_of(f'zeros(shape=[{TERABYTE}], dtype="int8")')), _TOO_LARGE),
    "broadcast_to": (lambda: run(main_of(f"broadcast_to(%x, shape=[{TERABYTE}])")), _TOO_LARGE),
    "tile": (lambda: run(main_of(f"tile(%x, reps=[{TERABYTE}])", params=VECTOR)), _TOO_LARGE),
    "wide window": (lambda: run(main_of(f"nn.max_pool2d(%x, {WINDOW})", params=IMAGE)), _TOO_LARGE),
    "long product": (
        lambda: run(main_of(f"{SQUARE} nn.dense(%a, %a, units=None)")),
        '"inconclusive".* limit',
    ),
    "TVMScript zeros": (lambda: run(relax_of(f'return R.zeros(({TERABYTE}), "int8")')), _TOO_LARGE),
    "doubling TVMScript": (lambda: run(relax_chain("($, $)", 60)), '"unsupported".* 10,000 parts'),
    "doubling shapes": (
        lambda: run(relax_chain("($, $)", 60, "1")),
        '"unsupported".* 10,000 parts',
    ),
    "growing list": (
        lambda: run(main_of("@f(Nil)", HOARD, "")),
        '"inconclusive".* would hold more',
    ),
}

#: Reaching these limits takes seconds or gigabytes, so they are lowered.
LOWERED = {"MEMORY_BYTES": 2**26, "MATCH_STEPS": 10**5, "MULTIPLICATIONS": 2**24}


def outcome(arguments):
    sys.argv = ["relay-lab", *arguments]
    with Path("output").open("w") as output:
        try:
            with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
                cli.main()
        except SystemExit as ending:
            status = ending.code or 0
    return status, Path("output").read_text()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    vars(limits).update(LOWERED)
    print(json.dumps({name: outcome(make()) for name, (make, _) in (REFUSED | GIVEN_UP).items()}))
