from statistics import fmean

import pytest

from spooflens.core.adaptation.registry import find_method
from spooflens.core.training.config import resolve_preset
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.importers.formats.registry import DATASET_FORMATS
from spooflens.data_catalog.protocols.definition import list_built_in_protocols, read_protocol


@pytest.mark.parametrize("name", list_built_in_protocols())
def test_built_in_protocol_has_valid_references(name):
    protocol = read_protocol(name)
    columns = {column for task in protocol.tasks for column in (*task.columns, f"{task.name} average", "average")}
    assert all(form.layout in DATASET_FORMATS for data in protocol.sets.values() for form in data.forms)
    rules = {protocol.video_score, *(protocol.get_video_score([key]) for key in protocol.sets)}
    assert rules == {"worst_stretch" if name.startswith("leave-one-out") else "mean"}
    made = set()
    for row in protocol.rows:
        made.add((resolve_preset(**protocol.settings | row.settings), row.method and find_method(row.method)))
        assert set(row.published) <= columns
    assert len(made) == len(protocol.rows)


@pytest.mark.parametrize("name", ["cfpl-1", "cfpl-1-celeba", "cfpl-2", "cfpl-2-celeba"])
def test_the_quoted_hters_give_the_quoted_average(name):
    protocol = read_protocol(name)
    for row in protocol.rows:
        hters = [row.published[task.name][0] for task in protocol.tasks]
        assert fmean(hters) == pytest.approx(row.published["average"][0], abs=0.011)


def test_sets_that_are_scored_as_one_share_a_video_score():
    protocol = read_protocol("tta-fas-attacks")
    key = protocol.tasks[0].targets[0]
    with pytest.raises(SpooflensError, match="need the same video_score"):
        protocol.with_changes(sets=protocol.sets | {key: protocol.sets[key].with_changes(video_score="worst_stretch")})


def test_the_component_table_covers_both_protocols_and_quotes_no_partial_average():
    protocol = read_protocol("cfpl-components")
    assert len(protocol.tasks) == 7
    narrowed = protocol.select(["oci-m", "cs->w"], ["+ ptm"])
    assert set(narrowed.sets) == {*"OCIMSW", "CeFA"}
    assert [(row.name, row.published) for row in narrowed.rows] == [("+ PTM", {"average": ()})]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("title = ", "not TOML"),
        ("title = 'mine'", "rows: Field required"),
        ("extends = 'mine.toml'", "circle"),
        ("extends = 3", "takes names"),
        ("extends = 'cfpl-1'\nrepeat = 3", "repeat: Extra inputs"),
        ("extends = 'cfpl-1'\nmeasures = ['f1']", "unknown measure 'f1'"),
        ("extends = 'cfpl-1'\nrows = [{name = 'a'}, {name = 'a'}]", "'a' is named twice"),
        ("extends = 'cfpl-1'\ntasks = [{name = 't', sources = ['O'], targets = ['X']}]", "'X', which is not among"),
        ("extends = 'cfpl-1'\ntasks = [{name = 't', sources = ['O'], targets = ['O']}]", "both source and target"),
    ],
)
def test_invalid_protocol_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(SpooflensError, match=cause):
        read_protocol(str(tmp_path / "mine.toml"))
