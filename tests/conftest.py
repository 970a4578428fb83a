"""Shared fixtures: tiny backbones, and images made from two public-domain portraits."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.cbook
import numpy as np
import pytest
import skimage.data
from hypothesis import settings
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from spooflens.data_catalog.importers.entries import ImportSource, SkippedEntry
from spooflens.data_catalog.importers.formats.registry import detect_format
from spooflens.data_catalog.storage.workspace import Workspace

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # an idle thread that spins takes another worker's core
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="run the browser tests in Firefox")


def seed_torch():
    """Seed torch, so that random weights do not depend on the tests that the worker ran before."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def pytest_fixture_setup():
    seed_torch()


def pytest_runtest_call():
    seed_torch()


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    os.environ["SPOOFLENS_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The name of a random CLIP with 3 layers and 4 x 4 patches, usable in child processes too."""
    import open_clip
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    vision = {"width": 128, "layers": 3, "patch_size": 16, "image_size": 64}
    clip = open_clip.CLIP(64, vision, {"width": 64, "layers": 2, "heads": 1}, quick_gelu=True)
    weights = {
        name: w + 0.02 * torch.randn_like(w) if name.endswith("bias") else w for name, w in clip.state_dict().items()
    }
    directory = tmp_path_factory.mktemp("weights")
    save_file(weights, directory / "tiny.safetensors")
    os.environ["SPOOFLENS_WEIGHTS"] = str(directory)
    return "tiny"


TIMM_TO_GOOGLE_NAMES = {
    "cls_token": "embeddings.cls_token",
    "pos_embed": "embeddings.position_embeddings",
    "patch_embed.proj": "embeddings.patch_embeddings.projection",
    "blocks.": "encoder.layer.",
    "norm.": "layernorm.",
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "attn.proj": "attention.output.dense",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}


@pytest.fixture(scope="session")
def reference_vit(tiny_backbone):
    """timm's ViT with random weights, which are also saved under the names of Google's files."""
    import timm.models.vision_transformer
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    vit = timm.models.vision_transformer.VisionTransformer(64, 16, embed_dim=128, depth=3, num_heads=2, num_classes=0)
    stored = {}
    for name, weight in vit.state_dict().items():
        weight += 0.1 * torch.randn_like(weight)
        for timms, googles in TIMM_TO_GOOGLE_NAMES.items():
            name = name.replace(timms, googles)
        parts = zip(("query", "key", "value"), weight.chunk(3), strict=True) if "qkv" in name else [("", weight)]
        stored |= {name.replace("attn.qkv", f"attention.attention.{part}"): rows.clone() for part, rows in parts}
    save_file(stored, Path(os.environ["SPOOFLENS_WEIGHTS"], "tiny-imagenet.safetensors"))
    return vit.eval()


@pytest.fixture(scope="session")
def portraits():
    hopper = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg")).convert("RGB")
    return {"collins": Image.fromarray(skimage.data.astronaut()).crop((70, 0, 390, 320)), "hopper": hopper.reduce(2)}


def create_sample_image(portrait, label, random):
    """Return a variant of `portrait`. A spoof is washed out, striped and framed, which a tiny model can learn."""
    image = ImageEnhance.Brightness(portrait).enhance(random.uniform(0.85, 1.1))
    image = ImageOps.crop(image, tuple(random.integers(0, 20, 4).tolist()))
    if label == "spoof":
        image = Image.blend(image, Image.new("RGB", image.size, (150, 190, 255)), random.uniform(0.3, 0.4))
        for y in range(0, image.height, 6):
            ImageDraw.Draw(image, "RGBA").line((0, y, image.width, y), (0, 0, 0, 40))
        image = ImageOps.expand(image, 24, (15, 15, 15))
        image.paste((60, 60, 60), (0, 0, 4, 4))  # otherwise the frame is trimmed as a border
    return image


@pytest.fixture(scope="session")
def face_directory(tmp_path_factory, portraits):
    """The plain layout: 2 labels x 2 subjects x 6 pictures."""
    root, random = tmp_path_factory.mktemp("faces"), np.random.default_rng(0)
    for label in ("live", "spoof"):
        for subject, portrait in portraits.items():
            (root / label / subject).mkdir(parents=True)
            for index in range(6):
                create_sample_image(portrait, label, random).save(root / label / subject / f"{index}.jpg", quality=92)
    return root


@pytest.fixture(scope="session")
def empty_template(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("empty")).root


@pytest.fixture
def workspace(tmp_path, empty_template):
    """An empty workspace. Copying the template takes a sixth of the time of creating a catalog."""
    return Workspace(shutil.copytree(empty_template, tmp_path / "workspace"))


@pytest.fixture(scope="session")
def trained_template(tmp_path_factory, face_directory, tiny_backbone):
    from spooflens.app.services.datasets.import_dataset import import_dataset
    from spooflens.app.services.training.trainer import train

    workspace = Workspace(tmp_path_factory.mktemp("template"))
    rates = {
        "learning_rate": 1e-3,
        "prompt_rate": 1,
        "encoder_learning_rate": 1e-5,
    }  # a random backbone has more to learn
    import_dataset(workspace, face_directory, "faces")
    train(workspace, ["faces"], "tiny", backbone=tiny_backbone, steps=80, queries=4, **rates)
    return workspace.root


@pytest.fixture
def trained_workspace(tmp_path, trained_template):
    """A workspace of the test's own, with the dataset `faces` and the model `tiny`."""
    return Workspace(shutil.copytree(trained_template, tmp_path / "trained"))


@pytest.fixture
def toy_pipeline():
    """No networks. The left and right halves of a picture are faces unless they are black, and bright ones are live."""
    from spooflens.core.checkpoints.model_info import ModelInfo
    from spooflens.core.detection.detector import Detector
    from spooflens.core.media.boxes import Box
    from spooflens.core.media.crop_spec import CropSpec
    from spooflens.core.scoring.pipeline import Pipeline
    from spooflens.core.scoring.scorer import CropScorer

    class Halves(Detector):
        name = "halves"

        def detect(self, image):
            halves = [Box(x, 0, image.width // 2, image.height) for x in (0, image.width // 2)]
            return [box for box in halves if image.crop(box.corners).getbbox()]

    class Brightness(CropScorer):
        model_info, engine = ModelInfo(CropSpec(0.5, size=32)), "toy"

        def compute_logits(self, crops):
            return np.array([(crop.mean() - 128) / 32 for crop in crops])

    return Pipeline(Brightness(), Halves())


@pytest.fixture(scope="session")
def run_cli():
    """Run the real command line in a workspace."""

    def run(workspace, *arguments, code=0):
        done = subprocess.run(
            [sys.executable, "-m", "spooflens", *map(str, arguments)],
            env=os.environ | {"SPOOFLENS_HOME": str(workspace.root)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def create_files(tmp_path):
    """A function that creates empty files from names, and text files from a mapping."""

    def make(names=(), texts=None):
        for name, text in {**dict.fromkeys(names, ""), **(texts or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return tmp_path

    return make


@pytest.fixture
def read_entries(tmp_path):
    """A function that returns the detected format, and each file's 'label attack subject split' or skip reason."""

    def describe_entries(source, fields=("label", "attack", "subject", "split"), **options):
        layout = detect_format(ImportSource(source, **options))
        return layout.name, {
            entry.path.relative_to(tmp_path).as_posix(): entry.reason
            if isinstance(entry, SkippedEntry)
            else " ".join(str(getattr(entry, field) or "-") for field in fields)
            for entry in layout.iter_entries(ImportSource(source, **options))
        }

    return describe_entries
