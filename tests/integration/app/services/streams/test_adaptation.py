from dataclasses import replace

import pytest

from spooflens.app.presentation.stream_titles import format_stream_run_title
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.formatting import format_rate_parts
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.adaptation import adapt, run_stream
from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.streams.replay import load_model_at_step, load_step_snapshot
from spooflens.app.services.streams.sources import create_dataset_source, create_webcam_source
from spooflens.app.services.streams.stream import AdaptationStream
from spooflens.app.ui.tabs.stream.board import render_stream_status
from spooflens.app.ui.tabs.stream.charts import plot_stream_charts
from spooflens.core.adaptation.registry import find_method
from spooflens.core.media.crop_spec import SQUARE_CROP
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.crops.crop_store import load_samples, read_crop
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.runs.records import find_run, read_predictions
from spooflens.data_catalog.runs.streams import read_stream_faces, read_user_labels
from spooflens.data_catalog.storage.models import find_model


def open_stream(workspace, methods, relabel=lambda labels: labels, label_budget=0, **changes):
    loaded, datasets = open_model(workspace, "tiny"), find_datasets(workspace, ["faces"])
    samples = load_samples(workspace, datasets, loaded.crop_spec)
    source = create_dataset_source(
        BatchEncoder(loaded), datasets, samples.assign(label=relabel(samples["label"].to_numpy()))
    )
    return AdaptationStream(
        workspace,
        BatchEncoder(loaded),
        source,
        [find_method(name, **changes) for name in methods],
        label_budget=label_budget,
    )


def read_scores(workspace, run):
    return read_predictions(workspace, run)["p_live"].tolist()


def test_dataset_labels_do_not_affect_scores_without_label_budget(trained_workspace):
    methods = ["guarded", "3a", "tent", "oap"]
    original = run_stream(open_stream(trained_workspace, methods))
    scrambled = run_stream(open_stream(trained_workspace, methods, relabel=lambda labels: labels[::-1]))
    for first, second in zip(original, scrambled, strict=True):
        assert read_scores(trained_workspace, first.run) == read_scores(trained_workspace, second.run), first.method
        assert first.adapted.rates.auc == pytest.approx(1 - second.adapted.rates.auc)


def test_queried_labels_are_stored_and_do_not_change_earlier_scores(trained_workspace):
    unlabeled, result = (adapt(trained_workspace, ["faces"], "tiny", ask=label_budget) for label_budget in (0, 5))
    faces, user_labels = (
        read_stream_faces(trained_workspace, result.run),
        read_user_labels(trained_workspace, result.run, 3),
    )
    assert (unlabeled.asked, result.asked, len(user_labels)) == (0, 5, 5)
    assert all(
        user_label["asked"] and user_label["label"] == faces["label"][user_label["position"]]
        for user_label in user_labels
    )
    assert user_labels[0]["step"] == 1
    assert read_scores(trained_workspace, result.run)[:10] == read_scores(trained_workspace, unlabeled.run)[:10]
    assert format_stream_run_title(find_run(trained_workspace, result.run)).endswith(
        "faces, shuffled, seed 0, 5 answers"
    )
    assert "with 5 labels used" in render_stream_status(load_step_snapshot(trained_workspace, result.run, 3), 3)

    trained_workspace.execute("UPDATE store.samples SET label = NULL")
    with pytest.raises(SpooflensError, match="no labels"):
        adapt(trained_workspace, ["faces"], "tiny", ask=1)


def test_source_model_is_unchanged_and_unadapted_rates_match_evaluate(trained_workspace):
    file = find_model(trained_workspace, "tiny").file
    content = file.read_bytes()
    result = run_stream(open_stream(trained_workspace, ["3a", "tent", "oap"], learning_rate=0.05))
    evaluation = evaluate(trained_workspace, ["faces"], "tiny")
    by_sample = read_predictions(trained_workspace, evaluation.run).set_index("sample")["p_live"]
    first_batch = read_stream_faces(trained_workspace, result[0].run).query("step == 1")
    assert first_batch["p_live"].tolist() == pytest.approx(by_sample[first_batch["sample"]].tolist(), abs=2e-3)
    assert result[0].unadapted.rates.auc == evaluation.summary.rates.auc
    assert file.read_bytes() == content


@pytest.mark.parametrize("method", ["3a", "guarded", "none"])
def test_rebuilt_model_reproduces_next_step_scores(trained_workspace, method):
    """The stream includes user labels, some of them wrong, and an eviction."""
    with open_stream(trained_workspace, [method], batch_size=9) as stream:
        for user_labels in ([(0, "live"), (1, "spoof"), (2, "live")], [(9, "spoof"), (3, None)]):
            stream.step()
            for user_label in user_labels:
                stream.set_user_label(*user_label)
        (result,) = run_stream(stream)
    assert result.asked == 4
    third = read_stream_faces(trained_workspace, result.run).query("step == 3")
    files = load_samples(trained_workspace, find_datasets(trained_workspace, ["faces"]), SQUARE_CROP).set_index("id")
    crops = [read_crop(file) for file in files["crop_file"][third["sample"]]]
    rebuilt = load_model_at_step(trained_workspace, result.run, 2).engine.compute_p_live(crops)
    assert rebuilt == pytest.approx(third["p_live"].tolist(), abs=1e-4)
    assert rebuilt != pytest.approx(third["p_live_unadapted"].tolist(), abs=1e-4)


def test_snapshot_lists_admitted_and_evicted_faces(trained_workspace):
    (result,) = run_stream(open_stream(trained_workspace, ["m4"], bank_size=2, batch_size=8))
    first, second = (load_step_snapshot(trained_workspace, result.run, step) for step in (1, 2))
    for label in ("live", "spoof"):
        admitted = [face for face in first.batch + second.batch if face["admitted"] and face["pseudo_label"] == label]
        assert second.bank[label] == admitted[-2:]
        assert second.evicted[label] == [face for face in first.bank[label] if face not in admitted[-2:]]
    assert second.evicted["live"] or second.evicted["spoof"]
    last = load_step_snapshot(trained_workspace, result.run, 3).curves["m4"].iloc[-1]
    assert last["error"] == pytest.approx(result.adapted.rates.hter)
    assert last["error_unadapted"] == pytest.approx(result.unadapted.rates.hter)
    assert first.cumulative_rates[1]["far"].total + first.cumulative_rates[1]["bpcer"].total == len(first.batch)


@pytest.mark.parametrize(("order", "marked"), [("live-first", ["spoof"]), ("shuffled", [])])
def test_chart_marks_domain_change_unless_domains_are_mixed(trained_workspace, order, marked):
    trained_workspace.execute("UPDATE store.samples SET domain = label")
    result = adapt(trained_workspace, ["faces"], "tiny", order=order)
    errors = plot_stream_charts(load_step_snapshot(trained_workspace, result.run, 3), 3)[0]
    assert [note.text for note in errors.layout.annotations] == marked


def test_video_stream_shows_run_hter_and_custom_loss(trained_workspace, monkeypatch):
    trained_workspace.execute("UPDATE store.samples SET video = label || subject")
    stream = open_stream(trained_workspace, ["3a"])
    step = (adapter := stream.session.adapters["3a"]).step
    monkeypatch.setattr(adapter, "step", lambda batch: replace(step(batch), losses={"brand_new": len(batch.crops)}))
    (result,) = run_stream(stream)
    snapshot = load_step_snapshot(trained_workspace, result.run, 3)
    assert [rates["hter"] for rates in snapshot.cumulative_rates] == [
        summary.estimates["hter"] for summary in (result.unadapted, result.adapted)
    ]
    status = render_stream_status(snapshot, last_step=4)
    assert "So far, per video" in status and format_rate_parts(result.adapted.estimates["far"])[1] in status
    (line,) = next(chart for chart in plot_stream_charts(snapshot, 3) if chart.layout.title.text == "Losses").data
    assert (line.name, list(line.y)) == ("brand-new", [10, 10, 4])


def test_canceled_stream_retains_steps(trained_workspace):
    with open_stream(trained_workspace, ["3a"]) as stream:
        stream.step()
    run = stream.runs["3a"].recorder.id
    assert find_run(trained_workspace, run).status == "cancelled"
    assert len(load_step_snapshot(trained_workspace, run, 1).batch) == 10


@pytest.mark.parametrize("record", [False, True])
def test_webcam_stream_writes_images_only_when_recording(trained_workspace, portraits, record):
    loaded = open_model(trained_workspace, "tiny")
    source = create_webcam_source(loaded.crop_spec, record)
    before = set(trained_workspace.root.rglob("*"))
    with AdaptationStream(trained_workspace, BatchEncoder(loaded), source, [find_method("3a", batch_size=2)]) as stream:
        for portrait in portraits.values():
            assert not stream.step()
            assert source.add_frame(portrait)
        assert stream.step()
    run = stream.runs["3a"].recorder.id
    written = {path.suffix for path in set(trained_workspace.root.rglob("*")) - before} - {"", ".lock"}
    assert written == ({".png", ".npy"} if record else set())
    assert [face["label"] for face in load_step_snapshot(trained_workspace, run, 1).batch] == [None, None]
    if record:
        assert load_model_at_step(trained_workspace, run).model.network.config.corrections
    else:
        with pytest.raises(SpooflensError, match="not recorded"):
            load_model_at_step(trained_workspace, run)
