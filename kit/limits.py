"""Resource limits. docs/performance.md says what happens when each one is exceeded."""

# Files and text

#: The size of a report, a model with its weights, or unpacked inputs. VGG-16 takes 553 MB.
FILE_BYTES = 2**30
#: A parsed number takes ten times as much memory as its JSON text.
JSON_BYTES = 2**28
LINES = 1_000_000
#: Comments, metadata and base64 data do not count.
CODE_CHARACTERS = 8_000_000
PROGRAMS_IN_A_REPORT = 1_000

# Programs

#: The depth of expressions, patterns and types. It keeps recursive walks within Python's stack.
NESTING = 100
#: The depth of a Python syntax tree, where a statement, a call and a keyword each add a level.
PYTHON_NESTING = 150
#: The number of tensors, tuples and so on in one expanded type, which can double with each let.
TYPE_PARTS = 10_000
#: NumPy cannot broadcast arrays of a higher rank.
RANK = 32
#: TVM stores a tensor's element count in an int64.
TYPED_ELEMENTS = 2**63 - 1
#: The patterns visited to prove one match exhaustive, which can take exponential time.
MATCH_STEPS = 2_000_000

# One run of the reference

#: The size of an input, a result or a temporary. VGG-16's largest weight has 103 million elements.
TENSOR_ELEMENTS = 2**27
#: The cost of one matrix product or convolution, which cannot be interrupted.
MULTIPLICATIONS = 2**35
STEPS = 1_000_000
CPU_SECONDS = 120
#: The cost of one prim_func call. An array operation costs 1,000 plus its number of elements.
KERNEL_WORK = 2**28
#: The size of a buffer that a prim_func writes. The reference uses about 50 bytes per element.
KERNEL_BUFFER_ELEMENTS = 2**24
#: The total size of the live tensors and their error bounds.
MEMORY_BYTES = 2**32
#: The total size of the extra seeded input sets and their outputs. Large programs get fewer sets.
EXTRA_INPUT_ELEMENTS = 2**20

# The notebook

#: The number of shapes in one diagram. The rest are folded into boxes.
SHAPES_SHOWN = 200
#: How long a click waits for the reference, which then continues in the background.
CLICK_SECONDS = 2


def in_bytes(count: int) -> str:
    return f"{count / 2**30:g} GiB" if count >= 2**30 else f"{count / 2**20:g} MiB"
