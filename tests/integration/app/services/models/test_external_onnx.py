import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from scipy.special import expit
from typer.testing import CliRunner

from spooflens import Scorer
from spooflens.app.cli.main import cli
from spooflens.app.services.calibration.calibrate import calibrate
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.explanations.explain import explain_file
from spooflens.app.services.models import external_onnx
from spooflens.app.services.models.external_onnx import add_onnx
from spooflens.app.services.models.files import add_model, copy_model
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.adaptation import adapt
from spooflens.core.media.boxes import Box
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.scoring.external_onnx.graph import read_graph
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.models import list_model_names
from spooflens.data_catalog.storage.workspace import Workspace

RED_OVER_BLUE = np.array([40.0, 0, -40])  # the fixture's attacks are bluish
CROPS = [np.full((16, 16, 3), color, np.uint8) for color in ((120, 0, 110), (90, 9, 110), (99, 200, 100))]
EXPECTED_LOGITS = np.array([10, -20, -1]) * 40 / 255


def build_graph(
    columns=(0, 1), last_operator="Identity", shape=("N", 3, 16, 16), input_type=TensorProto.FLOAT, gain=1, domain=""
):
    """Build a graph whose output column i is `columns[i]` times the crop's mean red minus its mean blue."""
    constants = {
        "axes": np.array([2, 3] if shape[1] == 3 else [1, 2]),
        "weights": np.outer(gain * RED_OVER_BLUE, columns).astype(np.float32),
    }
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats", "axes"], ["means"], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["raw"]),
        helper.make_node(last_operator, ["raw"], ["scores"], domain=domain),
        helper.make_node("ArgMax", ["raw"], ["label"], axis=1),
    ]
    outputs = [
        helper.make_tensor_value_info("label", TensorProto.INT64, [shape[0], 1]),
        helper.make_tensor_value_info("scores", TensorProto.FLOAT, [shape[0], len(columns)]),
    ]
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    body = helper.make_graph(
        nodes, "toy", [helper.make_tensor_value_info("pixels", input_type, shape)], outputs, tensors
    )
    return helper.make_model(body, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


@pytest.fixture
def add_graph(tmp_path, face_directory, monkeypatch):
    """Return a function that adds a graph. Two fixture images replace the examples, which take seconds to generate."""
    examples = [tmp_path / f"{label}-hopper.jpg" for label in ("live", "spoof")]
    for label, example in zip(("live", "spoof"), examples, strict=True):
        example.write_bytes((face_directory / label / "hopper" / "0.jpg").read_bytes())
    monkeypatch.setattr(external_onnx, "ensure_example_images", lambda _: examples)

    def add_to_workspace(workspace, model, **options):
        (tmp_path / "toy.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return add_onnx(workspace, tmp_path / "toy.onnx", **{"margin": 1.5, "live_index": 1} | options)

    return add_to_workspace


@pytest.mark.parametrize(
    ("graph_options", "add_options"),
    [
        ({}, {}),
        ({"last_operator": "Softmax", "shape": (2, 3, 16, 16)}, {}),
        ({"last_operator": "LogSoftmax", "shape": (1, 16, 16, 3)}, {}),
        ({"columns": [1]}, {"live_index": 0}),
        ({"columns": [-1], "last_operator": "Sigmoid"}, {"live_index": 0, "spoof_score": True}),
        ({"columns": [1, 0], "shape": ("N", 3, "H", "W")}, {"live_index": 0, "size": 16}),
        ({"columns": [0, -1], "input_type": TensorProto.DOUBLE}, {"bgr": True}),
        ({"input_type": TensorProto.UINT8, "gain": 1 / 255}, {}),
        ({"gain": 0.5}, {"scale": 1, "mean": [127.5] * 3, "std": 127.5}),
    ],
)
def test_equivalent_graphs_give_same_logits(workspace, add_graph, graph_options, add_options):
    assert add_graph(workspace, build_graph(**graph_options), **add_options).warnings == []
    assert open_model(workspace, "toy").scorer.compute_logits(CROPS) == pytest.approx(EXPECTED_LOGITS, abs=1e-4)


@pytest.mark.parametrize("last", ["Identity", "Softmax"])
def test_all_classes_but_live_count_as_spoof(workspace, add_graph, last):
    add_graph(workspace, build_graph([0, 1, 0], last))
    assert open_model(workspace, "toy").scorer.compute_p_live(CROPS) == pytest.approx(
        expit(EXPECTED_LOGITS - np.log(2)), abs=1e-5
    )


def test_add_onnx_warns_of_reversed_and_constant_scores(workspace, add_graph):
    assert "reversed" in add_graph(workspace, build_graph(), live_index=0).warnings[0]
    assert "constant" in add_graph(workspace, build_graph(gain=1e-3), name="flat").warnings[0]


def set_external_weights(model):
    onnx.external_data_helper.set_external_data(model.graph.initializer[1], "weights.bin")
    return model


def build_graph_with_external_subgraph():
    model = build_graph()
    model.graph.node[0].attribute.append(
        helper.make_attribute("then_branch", set_external_weights(build_graph()).graph)
    )
    return model


@pytest.mark.parametrize(
    ("model", "add_options", "cause"),
    [
        (set_external_weights(build_graph()), {}, "points to data in other files"),
        (build_graph_with_external_subgraph(), {}, "points to data in other files"),
        (build_graph(last_operator="Magic", domain="com.example"), {}, "custom operator 'com.example.Magic'"),
        (build_graph(last_operator="Magic"), {}, "cannot load toy.onnx: .*Magic"),
        (build_graph().SerializeToString()[:-40], {}, "truncated"),
        (b"", {}, "not an ONNX model"),
        (build_graph(shape=("N", 3, "H", "W")), {}, "any size"),
        (build_graph(shape=("N", 16, 16, 3), input_type=TensorProto.INT64), {}, "not a batch of images"),
        (build_graph(), {"size": 32}, "takes only 16 × 16"),
        (build_graph(), {"live_index": 2}, "from 0 to 1"),
        (build_graph([1]), {}, "gives one number"),
        (build_graph(), {"scale": 255}, "multiplies"),
        (build_graph(), {"mean": 127.5}, "give a scale of 1"),
        (build_graph(), {"std": [1, 1]}, "3 channels"),
        (build_graph(), {"output": "label"}, "choose from scores"),
        (build_graph(last_operator="Log"), {}, "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_add_onnx_rejects_invalid_graph_or_options(workspace, add_graph, model, add_options, cause):
    with pytest.raises(SpooflensError, match=cause):
        add_graph(workspace, model, **add_options)
    assert "toy" not in list_model_names(workspace)


def prepend_output(model, name, operator, width):
    """Add a first output: a projection of the mean color, or `operator` applied to the logits."""
    weights = np.random.default_rng(0).normal(size=(3, width)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "projection"))
    inputs = ["means", "projection"] if operator == "MatMul" else ["raw"]
    model.graph.node.append(helper.make_node(operator, inputs, [name]))
    model.graph.output.insert(0, helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width]))
    return model


@pytest.mark.parametrize(
    ("first_output", "options", "expected"),
    [
        (("embedding", "MatMul", 128), {}, "scores"),
        (("probabilities", "Softmax", 2), {}, "probabilities"),
        (("attack_type", "MatMul", 5), {"output": "scores"}, "scores"),
    ],
)
def test_output_with_the_class_scores_is_read(workspace, add_graph, first_output, options, expected):
    assert (
        f"Its output {expected!r}"
        in add_graph(workspace, prepend_output(build_graph(), *first_output), **options).description
    )
    assert open_model(workspace, "toy").scorer.compute_logits(CROPS) == pytest.approx(EXPECTED_LOGITS, abs=1e-4)


def test_ambiguous_outputs_and_embeddings_are_refused(workspace, add_graph):
    with pytest.raises(SpooflensError, match=r"'attack_type' \(5 values\), 'scores' \(2 values\); name one .`output`"):
        add_graph(workspace, prepend_output(build_graph(), "attack_type", "MatMul", 5))
    with pytest.raises(SpooflensError, match="look like embeddings"):
        add_graph(workspace, build_graph(columns=range(128)))


@pytest.mark.parametrize("subdirectory", ["", "upload"])
def test_external_data_is_embedded(workspace, add_graph, tmp_path, subdirectory):
    (directory := tmp_path / subdirectory).mkdir(exist_ok=True)
    onnx.save(
        build_graph(), directory / "toy.onnx", save_as_external_data=True, location="toy.onnx.data", size_threshold=0
    )
    add_graph(workspace, (directory / "toy.onnx").read_bytes(), data_directory=directory if subdirectory else None)
    (directory / "toy.onnx.data").unlink()
    assert open_model(workspace, "toy").scorer.compute_logits(CROPS) == pytest.approx(EXPECTED_LOGITS, abs=1e-4)


@pytest.mark.parametrize("location", ["../weights.bin", "{directory}/weights.bin", "link.bin"])
def test_external_data_outside_the_directory_is_refused(tmp_path, location):
    model = build_graph()
    (tmp_path / "weights.bin").write_bytes(model.graph.initializer[1].raw_data)
    (directory := tmp_path / "model").mkdir()
    (directory / "link.bin").symlink_to(tmp_path / "weights.bin")
    onnx.external_data_helper.set_external_data(model.graph.initializer[1], location.format(directory=tmp_path))
    (directory / "toy.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(SpooflensError, match="in the model's directory"):
        read_graph(directory / "toy.onnx")


def test_external_data_over_the_size_limit_is_refused_unread(tmp_path):
    onnx.external_data_helper.set_external_data(
        (model := build_graph()).graph.initializer[1], "weights.bin", 0, 3 << 30
    )
    (tmp_path / "toy.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(SpooflensError, match="larger than 2 GiB"):
        read_graph(tmp_path / "toy.onnx")


def test_external_model_supports_evaluate_explain_calibrate_and_copy(
    trained_workspace, add_graph, face_directory, tmp_path
):
    workspace, photo = trained_workspace, face_directory / "live" / "hopper" / "0.jpg"
    add_graph(workspace, build_graph(shape=(1, 3, 24, 20)), shape="padded", threshold=1 - 1e-9)
    assert evaluate(workspace, ["faces"], "toy").summary.rates.bpcer == 1
    assert {explanation.method for _, _, explanation in explain_file(workspace, photo, "toy")} == {"occlusion"}
    with pytest.raises(SpooflensError, match="exposes no gradients, which adaptation needs"):
        adapt(workspace, ["faces"], "toy")
    calibration = calibrate(workspace, "door", data=["faces"], model="toy")
    evaluation = evaluate(workspace, ["faces"], "door")
    assert calibration.after.hter < 0.1  # the sample nearest the boundary may be misclassified when it is held out
    assert (evaluation.summary.rates.hter, evaluation.own_training_data) == (0, True)
    add_model(other_workspace := Workspace(tmp_path / "elsewhere"), copy_model(workspace, "door", tmp_path))
    (original,), (copied,) = Scorer("toy", workspace).score(photo), Scorer("door", other_workspace).score(photo)
    assert (copied.p_live, copied.threshold) == (original.p_live, calibration.threshold)


@pytest.mark.usefixtures("add_graph")
def test_add_command_prints_verdicts_and_saves_crops(workspace, tmp_path):
    onnx.save(build_graph(shape=("N", 3, "H", "W")), tmp_path / "a.ONNX")
    options_text = (
        f"mine --margin 2 --live-index 1 --size 20x24 --scale 1/255 --mean .5,.5,.5 --crops {tmp_path}/seen.png"
    )
    arguments = ["models", "add", str(tmp_path / "a.ONNX"), *options_text.split()]
    stdout = CliRunner().invoke(cli, arguments, env={"SPOOFLENS_HOME": str(workspace.root)}).stdout
    assert "spoof-hopper  spoof" in stdout and "20 × 24 RGB pixels from -0.5 to 0.5" in stdout
    assert Image.open(tmp_path / "seen.png").size == (40, 24)


def test_padded_crop_matches_opencv():
    pixels = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    padded = cv2.copyMakeBorder(pixels[:52, :50], 8, 0, 10, 0, cv2.BORDER_CONSTANT)
    for crop_spec in (CropSpec(1.5, "padded", 16), CropSpec(1.5, "padded", 80, 71), CropSpec(1.5, "padded", 30)):
        assert CropSpec.from_name(crop_spec.name) == crop_spec
        assert np.array_equal(
            crop_spec.crop(Image.fromarray(pixels), Box(5, 2, 30, 40)), cv2.resize(padded, crop_spec.output_size)
        )
