"""The baselines' conversion through torch's exporter, compared with their torch networks and with CFPL's export."""

import numpy as np
import onnx
import pytest
import torch

from spooflens.app.services.models.export import export_model
from spooflens.core.checkpoints.architectures import ARCHITECTURES
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.inference.model_loader import open_model_ref
from spooflens.core.inference.onnx_conversion import convert_network
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import compute_live_logit
from spooflens.core.models.trained_model import TrainedModel, save_model
from spooflens.core.onnx.session import open_session
from spooflens.core.scoring.correction import Correction
from spooflens.core.utils.hashing import compute_content_hash
from tests.helpers.random_weights import CROPS, assert_same_outputs, build_perturbed_network, run_reference_forward

pytestmark = pytest.mark.usefixtures("reference_vit")
BASELINES = [name for name, architecture in ARCHITECTURES.items() if not architecture.graph]


def open_file(file, engine=None):
    return open_model_ref(ModelRef(file.name, compute_content_hash(file), file), engine=engine)


def export_network(network, directory, engine):
    save_model(TrainedModel(network), file := directory / f"{network.config.arch}.safetensors")
    return export_model(None, str(file), file.with_suffix(".onnx"), engine=engine)


@pytest.mark.parametrize("arch", BASELINES)
def test_float_stages_match_corrected_network(arch):
    network = build_perturbed_network(arch)
    direction = np.random.default_rng(0).normal(size=run_reference_forward(network, CROPS).feature.shape[1])
    corrected = TrainedModel(network).corrected(Correction(direction, 0.5, (-9, 9), normalised=True)).network
    assert_same_outputs(convert_network(corrected, int8=False), corrected)


@pytest.mark.parametrize("arch", BASELINES)
def test_int8_export_matches_network_and_is_batch_invariant(arch, tmp_path):
    network = build_perturbed_network(arch)
    expected = compute_live_logit(run_reference_forward(network, CROPS).logits)
    file = export_network(network, tmp_path, "int8")
    onnx.checker.check_model(file)
    operators = {node.op_type for node in onnx.load(file).graph.node}
    assert ("MatMulIntegerToFloat" in operators) == (arch != "resnet18")

    per_face_logits = open_file(file).scorer.compute_logits(CROPS)
    # The tiny CoCoOp gives nearly the same logit for every crop, so its tolerance is absolute.
    tolerance = 0.03 if arch == "cocoop" else 0.2 * expected.std()
    assert np.abs(per_face_logits - expected.numpy()).mean() < tolerance
    p_live, logits = open_session(file).run(None, {"crops": np.stack(CROPS)})
    assert logits[:, 1] - logits[:, 0] == pytest.approx(per_face_logits, abs=1e-3)
    assert p_live == pytest.approx(torch.tensor(per_face_logits).sigmoid().numpy(), abs=1e-3)


def test_float_export_has_same_interface_as_cfpl(tmp_path, request):
    files = [export_network(build_perturbed_network(arch), tmp_path, "fp32") for arch in ("clip-v", "cfpl")]
    baseline, cfpl = map(onnx.load, files)
    assert (baseline.graph.input, baseline.graph.output) == (cfpl.graph.input, cfpl.graph.output)
    assert (baseline.opset_import, baseline.ir_version) == (cfpl.opset_import, cfpl.ir_version)
    assert [entry.key for entry in baseline.metadata_props] == [entry.key for entry in cfpl.metadata_props]
    assert str(request.config.rootpath).encode() not in files[0].read_bytes()


def test_baseline_runs_on_torch_unless_int8_is_requested(tmp_path, monkeypatch):
    monkeypatch.delenv("SPOOFLENS_ENGINE", raising=False)
    network = build_perturbed_network("coop")
    save_model(TrainedModel(network), file := tmp_path / "model.safetensors")
    assert open_file(file).scorer.engine in ("fp32", "bf16")

    monkeypatch.setenv("SPOOFLENS_ENGINE", "int8")
    loaded, expected = open_file(file), compute_live_logit(run_reference_forward(network, CROPS).logits)
    assert loaded.scorer.engine == loaded.engine.name == "int8"
    logits = loaded.scorer.compute_logits(CROPS)
    assert np.abs(logits - expected.numpy()).mean() < 0.2 * expected.std()
    assert loaded.engine.compute_logits(CROPS) == pytest.approx(logits, abs=1e-3)
    assert Engine(network, "int8").compute_logits(CROPS) == pytest.approx(logits, abs=1e-3)
