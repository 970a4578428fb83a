"""Parameters and health, with model files whose networks are fakes."""

from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from spooflens.app.server.api.service import ScoringService
from spooflens.app.services.scoring.model_lookup import locate_model
from spooflens.app.services.scoring.served_models import ServedModels
from spooflens.core.inference import model_loader
from spooflens.core.utils.errors import SpooflensError


@pytest.fixture
def fake_loader(monkeypatch, toy_pipeline):
    state = SimpleNamespace(loaded_names=[], error=None)

    class FakeLoadedModel:
        scorer, detector, model_info = toy_pipeline.scorer, toy_pipeline.detector, toy_pipeline.scorer.model_info

        def __init__(self, model_ref, *_):
            self.ref, self.crop_spec = model_ref, self.model_info.crop_spec
            state.loaded_names.append(model_ref.name)
            if state.error:
                raise state.error

    monkeypatch.setattr(model_loader, "LoadedModel", FakeLoadedModel)
    return state


@pytest.fixture
def model_file(tmp_path):
    (file := tmp_path / "door.safetensors").write_bytes(b"weights")
    return file


@pytest.fixture
def client(fake_loader, model_file):
    return TestClient(ScoringService(ServedModels(str(model_file), warm=False), queue=1).app)


@pytest.fixture
def photo(face_directory):
    return (face_directory / "live/collins/0.jpg").read_bytes()


@pytest.mark.parametrize(
    ("query", "name"),
    [("threshold=0.9999", "threshold"), ("Model=door", "Model"), ("strict", "strict"), ("model=a&model=door", "model")],
)
def test_unknown_or_repeated_query_parameter_is_refused(client, photo, query, name):
    for response in (client.post(f"/v1/score?{query}", content=photo), client.get(f"/v1/models?{query}")):
        assert response.status_code == 400
        assert repr(name) in response.json()["error"]


def test_documented_query_parameters_are_accepted(client, photo):
    assert client.post("/v1/score?model=door&box=9,8,140,160&token=x", content=photo).status_code == 200


@pytest.mark.parametrize("name", ["threshold", "model"])
def test_form_field_is_refused_by_name(client, photo, name):
    response = client.post("/v1/score", files={"file": photo}, data={name: "0.9999"})
    assert response.status_code == 400
    assert repr(name) in response.json()["error"]


def test_health_follows_the_model_file_without_loading_it(client, model_file, fake_loader):
    statuses = [client.get("/v1/health").status_code]
    for change in (
        model_file.unlink,
        lambda: model_file.write_bytes(b"cut"),
        lambda: model_file.write_bytes(b"weights"),
    ):
        change()
        statuses.append(client.get("/v1/health").status_code)
    assert (statuses, fake_loader.loaded_names) == ([200, 503, 503, 200], [])


def test_health_reports_a_failed_load_until_one_succeeds(client, photo, fake_loader):
    fake_loader.error = SpooflensError("no backbone")
    assert client.post("/v1/score", content=photo).status_code == 500
    assert client.get("/v1/health").json() == {"status": "failed", "requests": 0, "error": "no backbone"}
    fake_loader.error = None
    assert client.post("/v1/score", content=photo).status_code == 200
    assert client.get("/v1/health").status_code == 200


def test_default_model_is_not_evicted(client, photo, fake_loader, tmp_path):
    client.post("/v1/score", content=photo)
    for index in range(model_loader.MODEL_CACHE_SIZE + 1):
        (file := tmp_path / f"{index}.safetensors").touch()
        model_loader.open_model_ref(locate_model(file))
    assert client.post("/v1/score", content=photo).status_code == 200
    assert fake_loader.loaded_names.count("door") == 1
