"""A use of each prelude function, with its result's tensors. %xs is the list 1, 2, 3."""

SUBTRACT = "fn (%a: int32, %b: int32) -> int32 { %a - %b }"
DOUBLE = "fn (%a: int32) -> int32 { %a * 2 }"
RUNNING = "fn (%a: int32, %b: int32) -> (int32, int32) { (%a + %b, %a) }"
DOWN = """fn (%n: int32) -> Option[(int32, int32)] {
    if (%n == 0) { None } else { Some((%n - 1, %n)) } }"""
TREE = "Rose(1, Cons(Rose(2, Cons(Rose(3, Nil), Nil)), Cons(Rose(4, Nil), Nil)))"

CASES = {
    "id": ("@id(%x)", [1]),
    "compose": (f"@compose({DOUBLE}, fn (%c: int32) -> int32 {{ %c + 3 }})(%x)", [8]),
    "flip": (f"@flip({SUBTRACT})(%x, 10)", [9]),
    "hd": ("@hd(%xs)", [1]),
    "tl": ("@digits(@tl(%xs))", [23]),
    "nth": ("@nth(%xs, 2)", [3]),
    "update": ("@digits(@update(%xs, 1, 9))", [193]),
    "map": (f"@digits(@map({DOUBLE}, %xs))", [246]),
    "foldl": (f"@foldl({SUBTRACT}, 10, %xs)", [4]),
    "foldr": (f"@foldr({SUBTRACT}, 10, %xs)", [-8]),
    "foldr1": (f"@foldr1({SUBTRACT}, %xs)", [2]),
    "concat": ("@digits(@concat(%xs, @tl(%xs)))", [12323]),
    "filter": ("@digits(@filter(fn (%a: int32) -> bool { %a != 2 }, %xs))", [13]),
    "zip": ("let %z = @zip(%xs, @tl(%xs)); (@length(%z), @nth(%z, 1))", [2, 2, 3]),
    "rev": ("@digits(@rev(%xs))", [321]),
    "map_accuml": (f"let %r = @map_accuml({RUNNING}, 1, %xs); (%r.0, @digits(%r.1))", [7, 421]),
    "map_accumr": (f"let %r = @map_accumr({RUNNING}, 1, %xs); (%r.0, @digits(%r.1))", [7, 641]),
    "unfoldl": (f"@digits(@unfoldl({DOWN}, 3))", [123]),
    "unfoldr": (f"@digits(@unfoldr({DOWN}, 3))", [321]),
    "sum": ("@sum(%xs)", [6]),
    "length": ("@length(%xs)", [3]),
    "tmap": (
        f"match? (@tmap({DOUBLE}, {TREE})) {{ Rose(%r, Cons(_, Cons(Rose(%l, _), _))) => %r*%l }}",
        [16],
    ),
    "size": (f"@size({TREE})", [4]),
    "iterate": (f"@iterate({DOUBLE}, 5)(%x)", [32]),
}


def text_for(name):
    return f"""def @digits(%items: List[int32]) -> int32 {{
      @foldl(fn (%a: int32, %b: int32) -> int32 {{ %a * 10 + %b }}, 0, %items)
    }}
    def @main(%x: int32) {{ let %xs = Cons(%x, Cons(2, Cons(3, Nil))); {CASES[name][0]} }}"""
