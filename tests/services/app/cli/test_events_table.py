from hubbub.services.app.cli.events_table import print_events
from hubbub.v1.events_pb2 import Event


def test_table_prints_markup_literally_and_strips_escapes(capsys):
    print_events([Event(title="[bold]derby\x1b[2J", place_name="Wembley")])
    output = capsys.readouterr().out
    assert "[bold]derby" in output
    assert "\x1b" not in output
    assert "Wembley" in output
    assert "OpenStreetMap" in output


def test_table_nests_children_under_their_wide_event(capsys):
    parent_ids = {"early": "wide", "wide": "", "solo": "", "late": "wide", "orphan": "absent"}
    print_events([Event(id=id, title=id, parent_id=parent) for id, parent in parent_ids.items()])
    titles = [
        line[19:].partition("unspecified")[0] for line in capsys.readouterr().out.splitlines()[1:]
    ]
    assert [title.rstrip() for title in titles] == [
        "wide",
        "  └ early",
        "  └ late",
        "solo",
        "orphan",
    ]
