"""No label is too small or outside its shape, in a browser whose only font is a wide serif one."""

import shutil
import sys
from pathlib import Path

import matplotlib
import pytest
from playwright.sync_api import expect

import kit
from kit.draw import Diagram, layout
from kit.formats.relay.gallery import list_examples
from kit.ui.programs.controls import PRESETS, SLIDERS
from tests.paths import REPORTS
from tests.ui.views.lab import open_explorer, press, run_cell, watched_page

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux", reason="only Linux takes its fonts from Fontconfig"
    ),
]

CHECKS = (Path(__file__).parent / "legibility.js").read_text()
REPORT = Path(kit.__file__).parent / "ui/reproducer/example_report.md"
FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSerif.ttf"
WIDE_NAMES = """
@I.ir_module
class Module:
    @R.function
    def main(輸入張量の名前: R.Tensor((2,), "int32"), WWWWWWWWWWWW: R.Tensor((2,), "int32")):
        結果 = R.subtract(輸入張量の名前, WWWWWWWWWWWW)
        return 結果
"""


@pytest.fixture(scope="module")
def page(lab, tmp_path_factory):
    fonts = tmp_path_factory.mktemp("fonts")
    shutil.copy(FONT, fonts)
    settings = fonts / "fonts.conf"
    settings.write_text(f"<fontconfig><dir>{fonts}</dir><cachedir>{fonts}</cachedir></fontconfig>")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FONTCONFIG_FILE", str(settings))
        with watched_page(lab) as page:
            page.context.add_init_script(CHECKS)
            open_explorer(page, lab)
            yield page


@pytest.fixture
def seeds(request):
    return range(10 if request.config.option.exhaustive else 3)


def control(page, label):
    """Find a control even if its group is closed."""
    explorer = page.locator(".rl-explorer").first
    return explorer.locator(
        ".rl-seed input" if label == "seed" else f'[aria-label="{label}"]'
    ).first


def choose(page, label, value):
    control(page, label).evaluate("(control, value) => legibility.set(control, value)", value)


def sweep(page, label, values, zooms=False):
    script = "(control, [values, zooms]) => legibility.sweep(control, values, zooms)"
    return control(page, label).evaluate(script, [list(values), zooms])


def test_the_browser_has_neither_helvetica_nor_a_monospace_font(page):
    widths = """families => families.map(family => {
      const context = document.createElement("canvas").getContext("2d");
      context.font = `100px ${family}`;
      return context.measureText("illicit WWW").width;
    })"""
    families = ["DejaVu Serif", "Helvetica", "Arial", "Liberation Sans", "sans-serif", "monospace"]
    assert len(set(page.evaluate(widths, families))) == 1


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        ("display: none", "labels are hidden"),
        ("font-size: 5px", " px"),
        ("translate: 40px", "outside its shape"),
    ],
)
def test_the_checks_notice_a_spoilt_picture(page, style, fault):
    spoiler = page.add_style_tag(content=f".rl-canvas .type {{ {style} }}")
    faults = page.locator(".rl-canvas").first.evaluate("canvas => legibility.openingFaults(canvas)")
    spoiler.evaluate("style => style.remove()")
    assert any(found.endswith(fault) for found in faults)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_opens_legibly_and_stays_so_when_zoomed_out(page, preset, seeds):
    choose(page, "preset", preset)
    choose(page, "seed", 1826)
    assert sweep(page, "seed", [*seeds, 1826], zooms=True) == []


def test_every_example(page):
    assert sweep(page, "preset", [example.name for example in list_examples()], zooms=True) == []


@pytest.mark.parametrize("slider", SLIDERS.values(), ids=SLIDERS)
def test_every_position_of_every_slider(page, slider, seeds, request):
    """Unless the run is exhaustive, the seeds take turns at a long slider's inner positions."""
    choose(page, "preset", "Default")
    steps = round((slider.high - slider.low) / slider.step)
    positions = range(len(slider.stops)) or [
        round(slider.low + step * slider.step, 2) for step in range(steps + 1)
    ]
    turns = 1 if request.config.option.exhaustive or len(positions) < 10 else len(seeds)
    for seed in seeds:
        choose(page, "seed", seed)
        own = sorted({positions[0], *positions[seed % turns :: turns], positions[-1]})
        assert sweep(page, slider.label, own) == [], f"seed {seed}"


def test_a_tvmscript_module_opens_on_its_wrong_node(page):
    run_cell(page, f"import pathlib; kit.reproducer(pathlib.Path({str(REPORT)!r}))")
    reproducer = page.locator(".rl-reproducer")
    press(reproducer, "Reproduce")
    canvas = reproducer.locator(".rl-canvas")
    expect(canvas.locator(".wrong")).to_contain_text("expected")
    canvas.scroll_into_view_if_needed()
    expect(canvas.locator(".wrong")).to_be_in_viewport(ratio=1)
    assert canvas.evaluate("canvas => legibility.openingFaults(canvas)") == []
    assert canvas.evaluate("canvas => legibility.zoomingFaults(canvas)") == []


def test_saved_pictures(page, seeds):
    programs = [kit.generate(seed, **PRESETS["Everything"]) for seed in seeds]
    models = [kit.load(path) for path in sorted(REPORTS.glob("verdicts/*/program.onnxtxt"))]
    subjects = [*programs, *models, kit.parse(programs[0].relax()), kit.parse(WIDE_NAMES)]
    marked = Diagram(programs[0])
    marked.mark(programs[0].scene().root.vertices()[5].key, "expected 160000 but got inf; " * 9)
    viewer = page.context.new_page()
    for picture in [*(subject.svg() for subject in subjects), layout.svg(marked.dot())]:
        viewer.set_content(picture)
        expect(viewer.locator("text").first).to_be_visible()
        check = "svg => legibility.labelFaults(svg, svg.getBoundingClientRect())"
        assert viewer.locator("svg").evaluate(check) == []
    viewer.close()
