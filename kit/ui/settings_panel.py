"""The preset menu, the seed and the sliders, which together choose the program."""

import random
from collections.abc import Callable
from dataclasses import asdict

import traitlets

from kit.errors import InputError
from kit.formats.relay.gallery import find_example, list_examples
from kit.generator.settings import Settings
from kit.ui.controls import CONTROLS, PRESET_HELP, PRESETS, find_preset, to_positions, to_settings
from kit.ui.panel import Banner, Panel, view_script
from kit.ui.source import ProgramSource

GIVEN, REDUCED = "Your program", "Reduced program"
_REROLLED_SEEDS = range(10_000)


class SettingsPanel(Panel):
    _esm = view_script("settings.js")

    controls = traitlets.List([asdict(control) for control in CONTROLS]).tag(sync=True)
    #: The seed and each control's position.
    values = traitlets.Dict().tag(sync=True)
    #: The effective position of each control that the ticked targets override.
    held = traitlets.Dict().tag(sync=True)
    #: The menu's "groups" of entries, and the name of the one that is "chosen".
    presets = traitlets.Dict().tag(sync=True)
    #: Whether the program that is shown was generated from the seed and the sliders.
    generated = traitlets.Bool().tag(sync=True)

    def __init__(
        self, banner: Banner, source: ProgramSource, show: Callable[[ProgramSource], None]
    ) -> None:
        super().__init__(banner)
        self._show = show
        #: The user's latest own program and latest reduced program, by menu entry.
        self._own: dict[str | None, ProgramSource] = {}
        self._restoring = False
        self._lacks = source.lacks
        self.restore(source)
        self.react("values", self._generate)
        self.actions |= {"reroll": self._reroll, "choose_preset": self._choose_preset}

    def restore(self, source: ProgramSource) -> None:
        """Set the controls to match `source`, without generating it again."""
        if (entry := _entry_for(source)) in (GIVEN, REDUCED):
            self._own[entry] = source
        self._restoring = True
        self.values = {"seed": source.seed or 0, **to_positions(Settings(**source.settings))}
        self._restoring = False
        # Settings that have no control keep the values that they were given.
        self._given_settings = source.settings
        self._describe(source)

    def restrict_to(self, lacks: frozenset[str]) -> None:
        """Stop generating these features, and regenerate the current program without them."""
        if lacks != self._lacks:
            self._lacks = lacks
            if self.generated:
                self._generate()

    def _generate(self) -> None:
        if self._restoring:
            return
        try:
            settings = self._given_settings | to_settings(self.values)
            source = ProgramSource.generate(self.values["seed"], settings, self._lacks)
        except InputError:
            # Clear the menu, so that choosing the last preset again recovers from the error.
            self.presets = self.presets | {"chosen": None}
            raise
        self._show(source)
        self._describe(source)

    def _reroll(self) -> None:
        others = [seed for seed in random.sample(_REROLLED_SEEDS, 2) if seed != self.values["seed"]]
        self.values = self.values | {"seed": others[0]}

    def _choose_preset(self, name: str) -> None:
        if name in PRESETS:
            source = ProgramSource.generate(self.values["seed"], PRESETS[name], self._lacks)
        else:
            source = self._own.get(name) or ProgramSource(find_example(name).program)
        self.restore(source)
        self._show(source)

    def _describe(self, source: ProgramSource) -> None:
        positions = to_positions(Settings(**source.in_effect))
        self.held = {name: positions[name] for name in source.overrides if name in positions}
        self.generated = source.seed is not None
        groups = {
            "Yours": [[name, name, str(own)] for name, own in self._own.items()],
            "Random programs": [[name, name, help_] for name, help_ in PRESET_HELP.items()],
            "Examples": [
                [example.name, example.title, example.notice] for example in list_examples()
            ],
        }
        self.presets = {
            "groups": [[label, entries] for label, entries in groups.items() if entries],
            "chosen": _entry_for(source),
        }


def _entry_for(source: ProgramSource) -> str | None:
    if source.reduced:
        return REDUCED
    if source.seed is None:
        return source.example.name if source.example else GIVEN
    return find_preset(source.settings)
