import shutil

import numpy as np
import pandas as pd
import pytest

from spooflens.app.presentation.markup import render_template
from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.datasets.edit_labels import edit_samples
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.app.services.embeddings import feature_store
from spooflens.app.services.embeddings import projection as projection_module
from spooflens.app.services.embeddings.projection import (
    EmbeddingProjection,
    ProjectionRequest,
    compute_projection,
)
from spooflens.app.services.embeddings.selection import load_gallery, save_selection
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.explanations.selection import ModelSelection
from spooflens.app.services.jobs import Job
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.adaptation import adapt
from spooflens.app.services.streams.replay import get_bank_sample_ids
from spooflens.app.services.training.trainer import compute_fingerprint
from spooflens.app.ui.tabs.embeddings.chart import build_projection_chart
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.utils.errors import CanceledError, SpooflensError
from spooflens.data_catalog.crops.crop_store import load_samples
from spooflens.data_catalog.datasets.records import get_dataset, list_datasets, read_samples
from spooflens.data_catalog.runs.records import read_predictions
from spooflens.explain.embeddings.features import FEATURE_KINDS, has_same_encoder
from spooflens.explain.embeddings.projection import PROJECTION_METHODS


def make_request(*data, **changes):
    return ProjectionRequest(data or ("faces",), **{"models": ModelSelection("tiny"), "layout": "pca"} | changes)


def test_projection_uses_pca_until_job_computes_umap(trained_workspace, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # the same code, without a minute of compiling
    umap_request = make_request(layout="umap")
    early = EmbeddingProjection(trained_workspace, umap_request)
    assert (early.layout, early.is_complete, len(early.get_points())) == ("pca", False, 24)
    Job(trained_workspace, compute_projection, umap_request).wait()
    monkeypatch.setattr(projection_module, "project_features", None)
    late = EmbeddingProjection(trained_workspace, umap_request)
    assert (late.layout, late.is_complete) == ("umap", True)
    points = late.get_points()
    coordinates = points[["x", "y"]].to_numpy()
    nearest = np.linalg.norm(coordinates[:, None] - coordinates, axis=2).argsort(axis=1)[:, 1]
    assert (points["label"].to_numpy()[nearest] == points["label"]).mean() > 0.9


def test_feature_shards_persist_after_cancellation_in_row_order(trained_workspace, monkeypatch):
    monkeypatch.setattr(projection_module, "FIRST_SHARD_SIZE", 4)
    monkeypatch.setattr(feature_store, "FIRST_SHARD_SIZE", 4)
    assert len(EmbeddingProjection(trained_workspace, make_request()).get_points()) == 4

    def cancel_after_first_shard(stage, done, total):
        if done > 4:
            raise CanceledError

    with pytest.raises(CanceledError):
        compute_projection(trained_workspace, make_request(), cancel_after_first_shard)
    assert EmbeddingProjection(trained_workspace, make_request()).missing_count == 24 - 4 - 4 - 8
    compute_projection(trained_workspace, make_request())
    scored = read_predictions(trained_workspace, evaluate(trained_workspace, ["faces"], "tiny").run)
    monkeypatch.setattr(Engine, "encode", None)
    layouts = [
        EmbeddingProjection(trained_workspace, make_request(features=kind)).get_points() for kind in FEATURE_KINDS
    ]
    assert list(layouts[0]["id"]) == list(scored["sample"])
    np.testing.assert_allclose(layouts[0]["p_live"], scored["p_live"], atol=0.02)
    assert len({points["x"][0] for points in layouts}) == len(FEATURE_KINDS)


@pytest.mark.parametrize("original_state", ["away", "changed"])
def test_fallback_crop_caches_are_invalidated_when_originals_return(
    trained_workspace, face_directory, tmp_path, original_state
):
    directory = shutil.copytree(face_directory, tmp_path / "drive", ignore=shutil.ignore_patterns("[1-5].jpg"))
    dataset = import_dataset(trained_workspace, directory, "drive", margin=1.1).overview.dataset
    crop_spec = open_model(trained_workspace, "tiny").crop_spec

    def get_scores_and_fingerprint():
        projection = EmbeddingProjection(trained_workspace, make_request("drive"))
        assert projection.is_complete
        return projection.get_points()["p_live"].tolist(), compute_fingerprint(
            load_samples(trained_workspace, [dataset], crop_spec)
        )

    originals = {file: file.read_bytes() for file in directory.rglob("*.jpg")}
    for file in originals:
        if original_state == "away":
            file.unlink()
        else:
            file.write_bytes(b"another picture")
    fallback_result = get_scores_and_fingerprint()
    assert get_scores_and_fingerprint() == fallback_result
    for file, content in originals.items():
        file.write_bytes(content)
    scores, key = get_scores_and_fingerprint()
    evaluated = read_predictions(trained_workspace, evaluate(trained_workspace, ["drive"], "tiny").run)["p_live"]
    assert scores == pytest.approx(evaluated.tolist(), abs=1e-3)
    assert scores != fallback_result[0] and key != fallback_result[1]


def test_query_image_is_nearest_to_its_own_sample(trained_workspace, face_directory):
    projection, sample_file = (
        EmbeddingProjection(trained_workspace, make_request()),
        face_directory / "spoof" / "hopper" / "2.jpg",
    )
    query_point = projection.project_file(sample_file, projection.get_points())
    nearest = query_point.neighbors.iloc[0]
    assert load_gallery(trained_workspace, [nearest["id"]]).faces[0].name == "spoof/hopper/2.jpg"
    assert nearest["cosine"] == pytest.approx(1, abs=0.002)
    assert query_point.p_live == pytest.approx(nearest["p_live"], abs=0.02)
    assert set(query_point.neighbors["label"]) == {"spoof"}


@pytest.mark.parametrize(("method", "shared"), [("m4", True), ("tent", False)])
def test_run_projection_has_both_models_and_marks_memory_bank(trained_workspace, method, shared):
    changes = {"neighbours": 1} if shared else {}  # so that a short stream is enough to learn from
    run = adapt(trained_workspace, ["faces"], "tiny", method, **changes).run
    projection = EmbeddingProjection(trained_workspace, make_request(models=ModelSelection(run=run)))
    points, bank = projection.get_points(), get_bank_sample_ids(trained_workspace, run)
    before, after = points[~points["adapted"]], points[points["adapted"]]
    assert has_same_encoder(*(loaded.model.network for loaded in projection.models)) == shared
    assert list(before["id"]) == list(after["id"])
    assert not np.array_equal(before["p_live"], after["p_live"])
    assert sorted(points["id"][points["in_bank"]]) == sorted(bank["live"] + bank["spoof"])
    assert ("in the bank" in [trace.name for trace in build_projection_chart(points, "label", "").data]) == shared


def test_saved_selection_is_deleted_with_its_source_dataset(trained_workspace):
    sample_ids = EmbeddingProjection(trained_workspace, make_request()).get_points()["id"][[0, 1, 23]].tolist()
    assert load_gallery(trained_workspace, sample_ids).counts == {"live": 2, "spoof": 1}
    assert save_selection(trained_workspace, sample_ids, "three") == 3
    for samples, name, reason in (
        (sample_ids, "three", "exists"),
        ([], "none", "no face"),
        (sample_ids, " ", "a name"),
    ):
        with pytest.raises(SpooflensError, match=reason):
            save_selection(trained_workspace, samples, name)
    assert len(EmbeddingProjection(trained_workspace, make_request("three", "faces")).get_points()) == 27
    projection = EmbeddingProjection(trained_workspace, make_request("three", layout="umap"))
    assert (projection.layout, projection.is_complete, list(projection.get_points()["label"])) == (
        "pca",
        True,
        ["live", "live", "spoof"],
    )
    assert evaluate(trained_workspace, ["three"], "tiny").summary.as_dict()["samples"] == 3
    remove_dataset(trained_workspace, "faces")
    assert not list_datasets(trained_workspace)
    assert not list(trained_workspace.root.rglob("*.np[yz]"))


def render_caption(projection):
    return " ".join(
        render_template(
            "tabs/embeddings/status", projection=projection, layouts=PROJECTION_METHODS, features=FEATURE_KINDS
        ).split()
    )


def test_unchanged_features_share_position_and_caption_names_method(trained_workspace, monkeypatch):
    run = adapt(trained_workspace, ["faces"], "tiny", "3a", selection=False, contrastive="off").run
    read = feature_store.FeatureStore.read_array

    def read_with_rounding_error(store, model, faces, name):
        """Simulate source features that were cached from different batches."""
        values = read(store, model, faces, name)
        return np.nextafter(values, 1) if model is store.models[0] and name == "final" else values

    monkeypatch.setattr(feature_store.FeatureStore, "read_array", read_with_rounding_error)
    comparison = make_request(models=ModelSelection(run=run), layout="tsne")
    compute_projection(trained_workspace, comparison)
    projection = EmbeddingProjection(trained_workspace, comparison)
    before, after = (rows for _, rows in projection.get_points().groupby("adapted"))
    assert projection.layout == "tsne"
    np.testing.assert_array_equal(before[["x", "y"]], after[["x", "y"]])
    assert not np.allclose(before["p_live"], after["p_live"])
    assert "3a moved scores" in render_caption(projection) and "guarded" not in render_caption(projection)


def test_caption_reports_run_without_updates(trained_workspace):
    save_selection(
        trained_workspace, EmbeddingProjection(trained_workspace, make_request()).get_points()["id"][:6].tolist(), "six"
    )
    run = adapt(trained_workspace, ["six"], "tiny", bank_size=0).run
    projection = EmbeddingProjection(trained_workspace, make_request(models=ModelSelection(run=run), layout="umap"))
    assert (projection.layout, projection.is_complete) == ("pca", True)
    assert "guarded made no update" in render_caption(projection)


def test_exclusion_preserves_layout_and_omits_face_from_saved_selection(trained_workspace, face_directory):
    compute_projection(trained_workspace, make_request(layout="tsne"))
    before = EmbeddingProjection(trained_workspace, make_request(layout="tsne")).get_points()
    excluded, *others = selection = before["id"][:3].tolist()
    excluded_file = face_directory / load_gallery(trained_workspace, [excluded]).faces[0].name
    edit_samples(trained_workspace, [excluded], excluded=True)

    projection = EmbeddingProjection(trained_workspace, make_request(layout="tsne"))
    assert projection.is_complete and "of 23 faces" in render_caption(projection)
    pd.testing.assert_frame_equal(projection.get_points(), before[1:].reset_index(drop=True))
    assert excluded not in projection.project_file(excluded_file, projection.get_points()).neighbors["id"].tolist()
    shown = load_gallery(trained_workspace, selection)
    assert (shown.counts, shown.excluded_count, len(shown.faces)) == ({"live": 2}, 1, 3)
    assert save_selection(trained_workspace, selection, "two") == len(others)
    assert len(read_samples(trained_workspace, get_dataset(trained_workspace, "two"))) == len(others)
