"""Locate and verify pretrained backbone weights, in a local directory or on the Hugging Face Hub."""

import hashlib
import os
from pathlib import Path

from safetensors import SafetensorError, safe_open

from spooflens.core.checkpoints.metadata import CheckpointMetadata
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.hashing import compute_cached_sha256
from spooflens.core.utils.hub_download import HubFile, fetch_hub_file
from spooflens.core.utils.progress import ProgressCallback, null_progress

WEIGHTS_DIRECTORY_VARIABLE = "SPOOFLENS_WEIGHTS"
CLIP_FILES = {
    "ViT-B-32": HubFile(
        "timm/vit_base_patch32_clip_224.openai",
        "open_clip_model.safetensors",
        revision="a6f597a30f7b82c51704746581f9a4e41421e878",
        sha256="e6d1bd7789aa45192b3bf90570a789b478bae1b74ebcce7eddd908e83a2b7c31",
        size=605_143_284,
    ),
    "ViT-B-16": HubFile(
        "timm/vit_base_patch16_clip_224.openai",
        "open_clip_model.safetensors",
        revision="977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d",
        sha256="4b8699299b1e8997753c64b052ba32031449d5d853f55a039148560ee02b820f",
        size=598_516_980,
    ),
}
HUB_FILES = CLIP_FILES | {
    "ViT-B-32-imagenet": HubFile(
        "google/vit-base-patch32-224-in21k",
        "model.safetensors",
        revision="98cb6f7099d372694c8547bf7002289b36857dc7",
        sha256="82d6433fcb417924480236806bd22e3bc9b21f578df839cae78d79e24db61c1d",
        size=352_205_741,
    ),
    "ViT-B-16-imagenet": HubFile(
        "google/vit-base-patch16-224",
        "model.safetensors",
        revision="3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        sha256="1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
        size=346_293_852,
    ),
    "resnet18": HubFile(
        "timm/resnet18.a1_in1k",
        "model.safetensors",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        size=46_807_446,
    ),
}


def find_local_backbone(name: str) -> Path | None:
    """Return the checkpoint `name` in the directory that SPOOFLENS_WEIGHTS names, or None if it is not there."""
    directory, hub_file = os.environ.get(WEIGHTS_DIRECTORY_VARIABLE), HUB_FILES.get(name)
    if not directory or not (path := Path(directory, f"{name}.safetensors")).is_file():
        return None
    if not _is_valid_checkpoint(path, hub_file):
        source = hub_file.url if hub_file else "a complete copy"
        raise SpooflensError(f"{path} is damaged or cut short; replace it with {source}")
    return path


def fetch_backbone(name: str, progress: ProgressCallback = null_progress) -> Path:
    """Return the path of the backbone checkpoint `name`. It is downloaded on first use, unless a local copy exists.

    Raises:
        UsageError: `name` is neither a known backbone nor a local checkpoint.
    """
    if path := find_local_backbone(name):
        return path
    if (hub_file := HUB_FILES.get(name)) is None:
        raise UsageError(
            f"unknown backbone {name!r}; choose from {', '.join(HUB_FILES)},"
            f" or put {name}.safetensors in the directory that {WEIGHTS_DIRECTORY_VARIABLE} names,"
            f" with its open_clip_config.json as {name}.json"
        )
    manual_instructions = (
        f"save {hub_file.url} as {name}.safetensors in a directory, and set {WEIGHTS_DIRECTORY_VARIABLE} to its path"
    )
    return fetch_hub_file(hub_file, name, manual_instructions, progress)


def fetch_matching_backbone(metadata: CheckpointMetadata, progress: ProgressCallback = null_progress) -> Path:
    """Return the path of the backbone checkpoint that a model was trained on.

    Raises:
        SpooflensError: The checkpoint's hash or fingerprint differs from the one in `metadata`.
    """
    name = metadata.spec.backbone
    backbone = fetch_backbone(name, progress)
    same_content = metadata.backbone_sha256 in (None, compute_backbone_sha256(name))
    if not same_content or compute_backbone_fingerprint(name) != metadata.backbone_fingerprint:
        raise SpooflensError(
            f"{backbone} is damaged, or is not the {name} checkpoint that this model was trained on; restore it"
        )
    return backbone


def _is_valid_checkpoint(path: Path, hub_file: HubFile | None) -> bool:
    """Verify the hash of a file with the pinned size. Any other is custom, and its models store its hash."""
    if hub_file and path.stat().st_size == hub_file.size:
        return compute_cached_sha256(path) == hub_file.sha256
    try:
        with safe_open(path, framework="numpy"):
            return True
    except SafetensorError:
        return False


def compute_backbone_sha256(name: str) -> str:
    """Return the SHA-256 of the backbone checkpoint `name`."""
    return compute_cached_sha256(fetch_backbone(name))


def compute_backbone_fingerprint(name: str) -> str:
    """Return a short hash of one bias tensor of the backbone `name`.

    It distinguishes checkpoints with the same shapes, which would load without an error and give wrong scores.
    """
    with safe_open(fetch_backbone(name), framework="numpy") as file:
        bias_names = [key for key in sorted(file.keys()) if key.endswith(".bias")]
        return hashlib.sha256(file.get_tensor(bias_names[0]).astype("float16").tobytes()).hexdigest()[:16]
