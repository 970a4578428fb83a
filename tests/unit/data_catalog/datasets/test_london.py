import hashlib
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets import london

CONTENTS = {"a.jpg": b"first photo", "b.jpg": b"second photo"}
PHOTOS = [
    london.LondonPhoto(f"front/{name}", "001", "female", "white", len(content), hashlib.sha256(content).hexdigest())
    for name, content in CONTENTS.items()
]


@pytest.fixture
def photo_server(tmp_path):
    """The folder with the photos, and the address of a local server for it."""
    directory = tmp_path / "served" / "front"
    directory.mkdir(parents=True)
    for name, content in CONTENTS.items():
        (directory / name).write_bytes(content)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield directory, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_replaces_only_damaged_files(photo_server, tmp_path):
    directory, url = photo_server
    first, second = london.download_photos(PHOTOS, tmp_path / "copy", url=url)
    (directory / first.name).unlink()
    second.write_bytes(b"damaged")
    files = london.download_photos(PHOTOS, tmp_path / "copy", url=url)
    assert {file.name: file.read_bytes() for file in files} == CONTENTS


@pytest.mark.parametrize("content", [b"second phot", b"second photo and more", b"second PHOTO"])
def test_download_with_wrong_checksum_is_discarded(photo_server, tmp_path, content):
    directory, url = photo_server
    (directory / "b.jpg").write_bytes(content)
    with pytest.raises(SpooflensError, match=r"b\.jpg has the wrong checksum"):
        london.download_photos(PHOTOS, tmp_path / "copy", url=url)
    assert [file.name for file in (tmp_path / "copy").iterdir()] == ["a.jpg"]


def test_failed_download_suggests_a_local_directory(photo_server, tmp_path):
    directory, url = photo_server
    (directory / "a.jpg").unlink()
    with pytest.raises(SpooflensError, match=r"404.*name a folder"):
        london.download_photos(PHOTOS, tmp_path / "copy", url=url)


def test_photos_are_found_at_any_depth_and_in_any_case(photo_server, tmp_path):
    directory, _ = photo_server
    renamed = (directory / "b.jpg").rename(directory / "B.JPG")
    assert london.find_photos(PHOTOS, tmp_path) == [directory / "a.jpg", renamed]
    renamed.unlink()
    with pytest.raises(SpooflensError, match=r"lacks 1 .* b\.jpg"):
        london.find_photos(PHOTOS, tmp_path)


def test_holdout_is_stratified_by_group():
    people = {photo.subject: photo.ethnicity for photo in london.list_london_photos()}
    held_out = Counter(people[subject] for subject in london.get_held_out_subjects())
    assert len(people) == 102
    assert all(2 <= held_out[group] <= size / 3 for group, size in Counter(people.values()).items() if size > 1)
