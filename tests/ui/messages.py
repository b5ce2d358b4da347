"""Helpers that send the same messages as the explorer's views."""


def ask(panel, action, **options):
    panel._handle_custom_msg({"action": action, "options": options}, [])


def move(explorer, **positions):
    explorer.settings_panel.set_state({"values": explorer.settings_panel.values | positions})


def finish(explorer, action, **options):
    ask(explorer.run_panel, action, **options)
    explorer.wait()
    assert explorer.banner.problem == {}
    return explorer.results
