import re
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import spooflens
from spooflens.app.services.models.export import export_model
from spooflens.app.services.models.model_store import open_model, store_model
from spooflens.core.scoring.correction import Correction
from spooflens.core.scoring.face_extraction import extract_faces


@pytest.mark.parametrize(("engine", "shape"), [("int8", "wide"), ("fp32", "square")])
def test_documented_script_matches_scorer_at_any_batch_size(
    trained_workspace, face_directory, tmp_path, request, engine, shape
):
    model = open_model(trained_workspace, "tiny").model.corrected(Correction(np.linspace(-0.1, 0.1, 64), 0.5))
    model.network.config = model.network.config.with_changes(shape=shape)
    store_model(trained_workspace, model, "tiny", replace=True)
    file = export_model(trained_workspace, "tiny", tmp_path / "model.onnx", engine=engine)
    photos, loaded = (
        sorted(face_directory.glob("live/*/[01].jpg")),
        open_model(trained_workspace, "tiny", engine=engine),
    )
    faces = [extract_faces(photo, [loaded.crop_spec]).tracks[0][0] for photo in photos]
    expected = loaded.scorer.compute_logits([face.crop for face in faces])

    script = re.search(r"```python\n(.*?)```", (request.config.rootpath / "docs/models/export.md").read_text(), re.S)[1]
    assert "spooflens" not in script
    stdout = subprocess.check_output([sys.executable, "-c", script, file, photos[0], *map(str, faces[0].box)])
    assert float(stdout.split()[0]) == pytest.approx(1 / (1 + np.exp(-expected[0])), abs=1e-5)

    _, batch = onnxruntime.InferenceSession(file).run(None, {"crops": np.stack([face.crop for face in faces])})
    assert batch[:, 1] - batch[:, 0] == pytest.approx(expected, abs=1e-3)
    onnx.checker.check_model(file)
    assert engine == "int8" or [opset.domain for opset in onnx.load(file).opset_import] == [""]
    assert str(request.config.rootpath).encode() not in file.read_bytes()


def test_scorer_loads_export_and_rejects_corrupt_export(trained_workspace, face_directory, tmp_path):
    file, photo = export_model(trained_workspace, "tiny", tmp_path / "model.onnx"), face_directory / "live/hopper/0.jpg"
    (original,), (exported,) = (
        spooflens.Scorer("tiny", trained_workspace).score(photo),
        spooflens.Scorer(file).score(photo),
    )
    assert (exported.box, exported.threshold, exported.p_live) == (
        original.box,
        original.threshold,
        pytest.approx(original.p_live),
    )
    content = bytearray(file.read_bytes())
    content[200_000] ^= 1
    file.write_bytes(content)
    with pytest.raises(spooflens.SpooflensError, match="damaged"):
        spooflens.Scorer(file)
