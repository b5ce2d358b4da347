from kit.ui.targets.target_list import format_overrides


def test_the_note_names_features_and_counts_operators():
    avoid = ("nested_constructors", "stack", "nn.pad:pad_mode=edge", "nn.pad:pad_mode=reflect")
    assert format_overrides({"refs": 0, "avoid": avoid}) == (
        "no refs, no nested constructors, limits on 2 operators",
        "no refs, no nested constructors, no stack, fewer forms of nn.pad",
    )
