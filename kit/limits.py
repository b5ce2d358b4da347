"""How much the kit takes on. docs/limits.md says what happens past each of these."""

# Files and text

#: A report, a model with its weights, or inputs once unpacked. VGG-16's weights are 553 MB.
FILE_BYTES = 2**30
#: A number takes ten times the room in Python that it takes in JSON.
JSON_BYTES = 2**28
LINES = 1_000_000
#: What goes through a parser: not comments, metadata or base64.
CODE_CHARACTERS = 8_000_000
PROGRAMS_IN_A_REPORT = 1_000

# Programs

#: Of expressions, patterns and types. Every walk over them then fits Python's stack.
NESTING = 100
#: Of Python's syntax tree, in which a statement, a call and a keyword are a level each.
PYTHON_NESTING = 150
#: The tensors, tuples and so on in one type, written out. It can double with each let.
TYPE_PARTS = 10_000
#: NumPy broadcasts no more.
RANK = 32
#: TVM counts them in an int64.
TYPED_ELEMENTS = 2**63 - 1
#: Patterns looked at to prove one match complete, which can take exponentially many.
MATCH_STEPS = 2_000_000

# One run of the reference

#: In an input, a result or a working array. VGG-16's largest weight has 103 million.
TENSOR_ELEMENTS = 2**27
#: In one matrix product or convolution, which nothing can interrupt.
MULTIPLICATIONS = 2**35
STEPS = 1_000_000
CPU_SECONDS = 120
#: In one call of a prim_func: the elements of its array operations, and 1,000 for each operation.
KERNEL_WORK = 2**28
#: In a buffer that a prim_func writes. The reference keeps about 50 bytes for each.
KERNEL_BUFFER_ELEMENTS = 2**24
#: The tensors, with their error bounds, that are alive at once.
MEMORY_BYTES = 2**32
#: In the extra seeded input sets and their outputs, together. A larger program gets fewer sets.
EXTRA_INPUT_ELEMENTS = 2**20

# The notebook

#: In one picture. The rest is folded into boxes.
SHAPES_SHOWN = 200
#: How long a click waits for the reference, which then goes on in the background.
CLICK_SECONDS = 2


def in_bytes(count: int) -> str:
    """As messages give a limit."""
    return f"{count / 2**30:g} GiB" if count >= 2**30 else f"{count / 2**20:g} MiB"
