"""Lesson 1: types drive generation."""

from collections.abc import Iterator, Sequence
from typing import Any

from kit.draw import Diagram
from kit.draw.flow import data_flow
from kit.draw.labels import short_type
from kit.generator.assemble import finish, read_type
from kit.generator.choices import Hole
from kit.generator.settings import Settings
from kit.ir import nodes as n
from kit.lessons.derivation import Answer, Derivation, Filling
from kit.lessons.player import Lesson
from kit.lessons.slides import Choice, Control, Entry, Graph, Pane, Slide, Style, Table, relay_text
from kit.lessons.unfinished import DerivationSteps, Unfinished
from kit.semantics.typed import TypedProgram

WANTED = (
    "Tensor[(2, 3), float32]",
    "bool",
    "(float32, Tensor[(3), float32])",
    "fn (float32) -> float32",
    "Option[float32]",
)
CONTROLS = (
    Control("wanted", "wanted type", "What @main must return", WANTED),
    Control("budget", "budget", "Roughly how many operators to use", range(1, 11), 5),
    Control("seed", "seed", "The seed for the choices that you do not make", range(50), 36),
)

_SETTINGS = Settings.from_keywords(
    {"depth": 2, "arity": 2, "max_rank": 2, "dtypes": ["float32"]}
    | {"adt": 1, "closures": 1, "refs": 1, "branches": 1, "recursion": 0, "motifs": 0}
    | {"families": ["arithmetic", "math", "activation", "logic", "linear", "reduction", "shape"]}
)
#: The questions that the student gets to answer, and their titles.
_TOPICS = {
    "rule": "Rule",
    "family": "Family",
    "operator": "Operator",
    "leaf": "Leaf",
    "variable": "Variable",
    "constructor": "Constructor",
}
_RULES = {
    "leaf": "With no budget left, the hole takes a variable, a new input or a constant.",
    "variable": "A variable in scope has exactly the wanted type.",
    "operator": "The operator's type rule, run backwards, says what its operands must be.",
    "tuple": "A tuple needs a value for each field.",
    "let": "A let binds a value of any type, which the rest of the program must use.",
    "projection": "Any type can be a field of some tuple.",
    "if": "An if needs a condition, and a value of the wanted type in each branch.",
    "function": "A function's body must have its result type, and has the parameters in scope.",
    "call": "A call needs a function that returns the wanted type, and its arguments.",
    "call again": "A function in scope returns the wanted type, so it is called again.",
    "call a function value": "Any expression that yields a function can be called.",
    "constructor": "A constructor needs a value for each field.",
    "match": "A match needs a value to inspect, and a value of the wanted type in each arm.",
    "prelude": "The result of a polymorphic function is unified with the wanted type.",
    "polymorphic call": "A function that takes any type can return the wanted one.",
    "fold": "A function recurses over a data type, and each arm returns the wanted type.",
    "loop": "A function counts down, and carries a value of the wanted type.",
    "motif": "A motif is a code pattern that one of TVM's passes rewrites.",
    "ref": "A ref is made, written and then read.",
    "new ref": "A new ref needs an initial value.",
    "write": "A ref in scope is assigned a new value before the hole is filled.",
}


def generation() -> Lesson:
    """Step through a program as the generator builds it, and make its choices yourself."""
    return Lesson("types drive generation", CONTROLS, slides)


def slides(
    wanted: str, budget: int, seed: int, answers: Sequence[int] = (), **_: Any
) -> Iterator[Slide]:
    derivation = Derivation(Hole(read_type(wanted), budget), seed, _SETTINGS, answers)
    steps = DerivationSteps(derivation)
    opening = f"The program starts as one hole, ?1. Only its type is known: {wanted}."
    yield _slide(opening, steps.after(0), [])
    for filling in derivation.fillings:
        unfinished = steps.after(filling.number)
        yield _slide(_caption(filling), unfinished, _about(filling, derivation, unfinished))
    yield _last_slide(derivation)


def _slide(caption: str, unfinished: Unfinished, about: list[Pane]) -> Slide:
    scene = unfinished.scene()
    values: set[n.Node] = {node.value for node in unfinished.newest if isinstance(node, n.Binding)}
    values |= {node.var for node in unfinished.newest if isinstance(node, n.Local)}
    styles: dict[n.Node | None, Style] = dict.fromkeys(values, "now")
    styles |= dict.fromkeys(unfinished.holes, "hole")
    vertices = scene.root.vertices()
    graph = Graph("Graph", Diagram(scene).dot(), {v.key: styles.get(v.node, "") for v in vertices})
    marked = {node.var if isinstance(node, n.Binding) else node for node in unfinished.newest}
    marks: dict[n.Node, Style] = dict.fromkeys(marked, "now")
    labels: dict[n.Node, str] = {call: unfinished.label(call) for call in unfinished.holes}
    text = relay_text(unfinished.listing, marks | dict.fromkeys(labels, "hole"), labels)
    return Slide(caption, [[graph], [text], [*about, _open_holes(unfinished)]])


def _open_holes(unfinished: Unfinished) -> Table:
    fillings = sorted(
        set(filter(None, unfinished.holes.values())), key=lambda filling: filling.number
    )
    entries = [Entry(f"?{filling.number}", short_type(filling.hole.type)) for filling in fillings]
    return Table("Open holes, and their wanted types", entries)


def _caption(filling: Filling) -> str:
    wanted = f"?{filling.number} wanted {short_type(filling.hole.type)}"
    caption = f"{wanted}, with a budget of {max(filling.hole.budget, 0)}."
    caption += f" Rule “{filling.rule}”: {_RULES[filling.rule]}"
    tried = [answer for answer in filling.answers if answer.question.topic == "operator"]
    if refused := {answer.question.options[answer.chosen]: None for answer in tried[:-1]}:
        caption += f" These were tried first, but did not fit: {', '.join(refused)}."
    return caption


def _about(filling: Filling, derivation: Derivation, unfinished: Unfinished) -> list[Pane]:
    def name(option: object) -> str:
        if isinstance(option, n.Var) and option in unfinished.listing.ranges:
            return unfinished.listing.name_of(option)
        return f"%{option.name}" if isinstance(option, n.Var) else str(option)

    def choice(answer: Answer) -> Choice:
        question = answer.question
        options = list(map(name, question.options))
        return Choice(_TOPICS[question.topic], options, answer.chosen, answer.after)

    # If a question was asked more than once, only its last answer counts.
    latest = {answer.question.topic: answer for answer in filling.answers}
    choices = [choice(latest[topic]) for topic in _TOPICS if topic in latest]
    scope = [
        Entry(name(var), short_type(type_), "now" if type_ == filling.hole.type else "")
        for var, type_ in ((var, derivation.types[var]) for var in filling.scope)
    ]
    return [*choices, Table(f"In scope at ?{filling.number}", scope, "nothing yet")]


def _last_slide(derivation: Derivation) -> Slide:
    caption = "No hole is left, and the program was well typed at every step."
    module = derivation.module
    if finished := finish(derivation, module):
        module = finished.module
        caption += (
            " Finally, the generator repairs calls whose results are undefined or trivial,"
            " and inlines values that are used once."
        )
    program = TypedProgram.from_module(module)
    text = relay_text(program.listing(show_meta_data=False), {})
    return Slide(caption, [[Graph("Graph", Diagram(data_flow(program)).dot())], [text]])
