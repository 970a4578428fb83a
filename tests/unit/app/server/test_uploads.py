"""Expiry of uploaded files."""

import os
import time
from unittest.mock import Mock

from spooflens.app.server import uploads


def test_delete_expired_removes_files_and_directories(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "face.jpg").touch()
    for path in (tmp_path / "old" / "face.jpg", tmp_path / "old", tmp_path / "new"):
        os.utime(path, (1, 1))
    uploads.UploadStore(tmp_path).delete_expired(before=2)
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "new", tmp_path / "new" / "face.jpg"]


def test_upload_expires_soon_after_last_release(tmp_path):
    (tmp_path / "hash").mkdir()
    (face := tmp_path / "hash" / "face.jpg").touch()

    def is_retained_after(seconds):
        store.delete_expired(before=time.time() + seconds - uploads.UPLOAD_TTL_SECONDS)
        return bool(list(tmp_path.iterdir()))

    store = uploads.UploadStore(tmp_path)
    for holder in ("score", "explain"):
        store.hold(holder, [face])
    store.hold("score", [tmp_path / "next.jpg"])
    store.release([face])
    assert is_retained_after(600)
    store.hold("explain")
    assert is_retained_after(0)
    job = Mock(running=True)
    store.keep_while(lambda: job.is_running, [face])
    assert is_retained_after(2 * uploads.UPLOAD_TTL_SECONDS)
    job.is_running = False
    assert not is_retained_after(uploads.GRACE_SECONDS + 1)
