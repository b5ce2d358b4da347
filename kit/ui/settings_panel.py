"""The presets, the seed and the sliders, which between them choose the program."""

import random
from collections.abc import Callable
from dataclasses import asdict

import traitlets

from kit.errors import InputError
from kit.generator.settings import Settings
from kit.ui.controls import CONTROLS, PRESETS, changed_settings, to_positions, to_settings
from kit.ui.panel import Banner, Panel, view_files
from kit.ui.source import Source

GIVEN = "Your program"
_REROLLED_SEEDS = range(10_000)


class SettingsPanel(Panel):
    _esm = view_files("dom.js", "settings.js")

    controls = traitlets.List([asdict(control) for control in CONTROLS]).tag(sync=True)
    #: The seed and each control's position.
    values = traitlets.Dict().tag(sync=True)
    #: The position in effect of each control that the targets override.
    held = traitlets.Dict().tag(sync=True)
    presets = traitlets.Dict().tag(sync=True)

    def __init__(self, banner: Banner, source: Source, show: Callable[[Source], None]) -> None:
        super().__init__(banner)
        self._show = show
        self._given: Source | None = None
        self._restoring = False
        self._lacks = source.lacks
        self.restore(source)
        self.react("values", self._generate)
        self.actions |= {"reroll": self._reroll, "choose_preset": self._choose_preset}

    def restore(self, source: Source) -> None:
        """Move the controls to where they give `source`, without generating it again."""
        self._given = source if source.seed is None else self._given
        self._restoring = True
        self.values = {"seed": source.seed or 0, **to_positions(Settings(**source.settings))}
        self._restoring = False
        # Those that have no control stay as they were given.
        self._given_settings = source.settings
        self._describe(source)

    def keep_to(self, lacks: frozenset[str]) -> None:
        """Leave out what the targets lack, now and from now on."""
        if lacks != self._lacks:
            self._lacks = lacks
            if self.presets["chosen"] != GIVEN:
                self._generate()

    def _generate(self) -> None:
        if self._restoring:
            return
        try:
            settings = self._given_settings | to_settings(self.values)
            source = Source.generate(self.values["seed"], settings, self._lacks)
        except InputError:
            # So that choosing the last preset again is a change, and the way back.
            self.presets = self.presets | {"chosen": None}
            raise
        self._show(source)
        self._describe(source)

    def _reroll(self) -> None:
        others = [seed for seed in random.sample(_REROLLED_SEEDS, 2) if seed != self.values["seed"]]
        self.values = self.values | {"seed": others[0]}

    def _choose_preset(self, name: str) -> None:
        given = self._given if name == GIVEN else None
        source = given or Source.generate(self.values["seed"], PRESETS[name], self._lacks)
        self.restore(source)
        self._show(source)

    def _describe(self, source: Source) -> None:
        positions = to_positions(Settings(**source.in_effect))
        self.held = {name: positions[name] for name in source.overrides if name in positions}
        matching = (
            name
            for name, preset in PRESETS.items()
            if changed_settings(Settings(**preset)) == source.settings
        )
        self.presets = {
            "names": [GIVEN, *PRESETS] if self._given else list(PRESETS),
            "chosen": GIVEN if source.seed is None else next(matching, None),
        }
