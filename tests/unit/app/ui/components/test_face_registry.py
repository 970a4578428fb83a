"""TODO"""

import pytest

from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.ui.components.face_registry import FaceRegistry
from spooflens.core.utils.errors import SpooflensError


def test_face_id_resolves_until_its_file_is_deleted_or_it_is_evicted(tmp_path):
    (file := tmp_path / "group.jpg").touch()
    registry, faces = FaceRegistry(max_faces=2), [FaceRef(file, index) for index in range(3)]
    evicted_id, *face_ids = map(registry.register, faces)
    assert list(map(registry.resolve, face_ids)) == faces[1:]
    with pytest.raises(SpooflensError, match="upload it again"):
        registry.resolve(evicted_id)
    file.unlink()
    with pytest.raises(SpooflensError, match="upload it again"):
        registry.resolve(face_ids[0])
