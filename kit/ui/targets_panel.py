"""The panel that selects targets and TVM versions, makes variants, and installs TVMs."""

from collections.abc import Callable
from typing import Any

import traitlets

from kit.errors import InputError
from kit.generator.settings import FEATURES
from kit.runner.discovery import passes_of, pipelines_of
from kit.runner.options import OPTIONS, takes
from kit.runner.target import Target
from kit.runner.targets import find_targets, target
from kit.ui.installing import InstallingPanel, format_version
from kit.ui.panel import Banner, view_files, view_script
from kit.ui.selection import Selection, group_of
from kit.ui.tasks import Task, TaskSlot

_VARIANTS = "Your variants"
_WORDS = {
    "adt": "ADTs",
    "dynamic": "dynamic axis",
    "function_type_arguments": "functions as type arguments",
    "aliases_in_arms": "aliases in match arms",
    "nested_constructors": "nested constructors",
}
_OPT_LEVELS = {"relax": 4, "relay": 5}


class TargetsPanel(InstallingPanel):
    _esm = view_script("variant.js", "install.js", "targets.js")
    _css = view_files("targets.css")

    groups = traitlets.List[dict[str, Any]]().tag(sync=True)
    versions = traitlets.List[dict[str, Any]]().tag(sync=True)
    ticked = traitlets.List[str]().tag(sync=True)
    tvm = traitlets.List[str]().tag(sync=True)
    #: Whether to generate only what the ticked targets support, and which settings that changes.
    for_targets = traitlets.Bool().tag(sync=True)
    overrides = traitlets.Unicode().tag(sync=True)
    #: The options, passes and pipelines of the target that the variant form starts from.
    offer = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        banner: Banner,
        selection: Selection,
        for_targets: bool,
        tasks: TaskSlot,
        changed: Callable[[], None],
    ) -> None:
        super().__init__(banner, tasks=tasks, for_targets=for_targets)
        self._selection = selection
        self._changed = changed
        self._listing_passes = TaskSlot(banner.handling)
        self._publish()
        self.react("ticked", self._choose)
        self.react("tvm", self._choose)
        self.react("for_targets", changed)
        self.actions |= {"describe": self.describe, "add_variant": self.add_variant}

    def show_overrides(self, overrides: dict[str, Any]) -> None:
        gone = [*(name for name in overrides if name in FEATURES), *overrides.get("avoid", ())]
        words = [f"no {_WORDS.get(name, name)}" for name in gone if ":" not in name]
        if limited := dict.fromkeys(name.partition(":")[0] for name in gone if ":" in name):
            words.append(f"fewer dtypes for {', '.join(limited)}")
        if "dtypes" in overrides:
            words.insert(0, f"only {' '.join(overrides['dtypes'])}")
        self.overrides = ", ".join(words)

    def describe(self, base: str) -> None:
        """Offer the options of `base` at once, and its passes when its TVM has listed them."""
        found = self._selection.on_each_tvm([target(base)])[0]
        offer = {
            "options": [name for name in OPTIONS if takes(found, name)],
            "opt_levels": list(range(_OPT_LEVELS[found.tvm_build.language])),
        }

        def list_passes(task: Task) -> None:
            names = {"passes": dict(passes_of(found)), "pipelines": dict(pipelines_of(found))}
            task.deliver(setattr, self, "offer", offer | names)

        self.offer = offer
        self._listing_passes.start(list_passes)

    def add_variant(self, base: str, **options: Any) -> None:
        (variant,) = find_targets(target(base, **options))
        if variant.name in [named.name for named in self._selection.named]:
            raise InputError("Change at least one option, and give the variant a name of its own.")
        self._selection.add(variant)
        self._publish()

    def _after_install(self) -> None:
        self._selection.reload()
        self._publish()

    def _choose(self) -> None:
        self.tvm = self.tvm or [self._selection.default_tvm]
        self._selection.ticked, self._selection.tvm = self.ticked, self.tvm
        self._changed()

    def _publish(self) -> None:
        selection = self._selection
        groups: dict[str, list[Target]] = {}
        for named in selection.named:
            groups.setdefault(group_of(named), []).append(named)
        if selection.variants:
            groups[_VARIANTS] = selection.variants
        with self.hold_sync():
            self.groups = [self._group(name, members) for name, members in groups.items()]
            self.versions = list(map(format_version, selection.environments.values()))
            self.tvm, self.ticked = selection.tvm, selection.ticked

    def _group(self, name: str, members: list[Target]) -> dict[str, Any]:
        """Format a group of targets. If all are unavailable for one reason, state it only once."""
        reasons = [member.unavailable for member in members]
        install = next(filter(None, (member.install for member in members)), None)
        shared = reasons[0] if len(set(reasons)) == 1 else None
        if shared and install:  # Drop the suggested command, since a button replaces it.
            shared = shared.partition(": ")[0]
        environment = self._selection.environments.get(install or "")
        targets = [
            {
                "name": member.name,
                "help": _about(member),
                "unavailable": reason,
                "is_base": bool(member.build) and not reason and name != _VARIANTS,
            }
            for member, reason in zip(members, reasons, strict=True)
        ]
        return {
            "name": name,
            "targets": targets,
            "unavailable": shared,
            "install": install and {"name": install, "help": environment and environment.note},
        }


def _about(listed: Target) -> str:
    """Describe a target. A variant shows its options, as its base's description may not hold."""
    if not listed.options:
        return listed.description
    return "" if listed.options_text in listed.name else f"{listed.origin} {listed.options_text}"
