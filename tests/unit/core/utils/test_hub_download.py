import hashlib
import os

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from spooflens.core.checkpoints.backbone_weights import HUB_FILES, fetch_backbone
from spooflens.core.utils import hashing, hub_download
from spooflens.core.utils.errors import SpooflensError

CONTENT = bytes(range(1, 256)) * 10
DAMAGED_CONTENTS = {"zeroed": CONTENT[:900] + bytes(100) + CONTENT[1000:], "cut short": CONTENT[:900]}
HUB_FILE = hub_download.HubFile("owner/net", "weights", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


class FakeHub:
    """Serves one revision of one file, through a cache."""

    def __init__(self, cache_path):
        self.cache_path, self.content, self.download_count = cache_path, CONTENT, 0

    def download(self, repository, filename, revision, local_files_only=False, force_download=False, **options):
        assert revision == HUB_FILE.revision
        if force_download or not self.cache_path.exists():
            if local_files_only or self.content is None:
                raise LocalEntryNotFoundError("offline")
            self.download_count += 1
            self.cache_path.write_bytes(self.content)
        return self.cache_path


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = FakeHub(tmp_path / "net.safetensors")
    monkeypatch.setattr(hub_download, "hf_hub_download", hub.download)
    monkeypatch.setattr(hashing, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setitem(HUB_FILES, "net", HUB_FILE)
    return hub


def test_backbone_is_downloaded_and_hashed_once(hub, monkeypatch):
    fetch_backbone("net")
    monkeypatch.delattr(hashlib, "file_digest")
    assert (fetch_backbone("net").read_bytes(), hub.download_count) == (CONTENT, 1)


@pytest.mark.parametrize("damage", DAMAGED_CONTENTS)
def test_damaged_download_is_retried_or_rejected(hub, damage):
    os.utime(fetch_backbone("net"), (0, 0))
    fetch_backbone("net").write_bytes(DAMAGED_CONTENTS[damage])
    for hub.content, cause in ((None, "is damaged"), (DAMAGED_CONTENTS[damage], "arrived damaged")):
        with pytest.raises(SpooflensError, match=cause):
            fetch_backbone("net")
    hub.content = CONTENT
    assert fetch_backbone("net").read_bytes() == CONTENT


@pytest.mark.parametrize("damage", DAMAGED_CONTENTS)
def test_damaged_local_backbone_is_rejected_and_not_modified(hub, damage, monkeypatch):
    monkeypatch.setenv("SPOOFLENS_WEIGHTS", str(hub.cache_path.parent))
    hub.cache_path.write_bytes(DAMAGED_CONTENTS[damage])
    with pytest.raises(SpooflensError, match=f"damaged or cut short; replace it with {HUB_FILE.url}"):
        fetch_backbone("net")
    assert hub.cache_path.read_bytes() == DAMAGED_CONTENTS[damage]


def test_download_error_explains_manual_installation(hub):
    hub.content = None
    with pytest.raises(SpooflensError, match=r"as net\.safetensors in a directory, and set SPOOFLENS_WEIGHTS"):
        fetch_backbone("net")
