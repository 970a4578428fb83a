"""Opaque IDs for faces in files, so that a button or a URL can refer to one without exposing a path."""

import hashlib
import threading
from pathlib import Path

from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.ui.gradio_compat.expiry import UPLOAD_LIFETIME
from spooflens.core.utils.errors import SpooflensError

MAX_FACES = 20_000


class FaceRegistry:
    """Maps IDs to faces in the server's memory, so an ID outlives a session, and no upload is copied."""

    def __init__(self, max_faces: int = MAX_FACES) -> None:
        self._max_faces = max_faces
        self._faces: dict[str, FaceRef] = {}
        self._lock = threading.Lock()

    def register(self, face: FaceRef) -> str:
        """Return the face's ID, which is the same at each call. Past `max_faces`, the oldest entry is evicted."""
        face_id = hashlib.sha256(repr(face).encode()).hexdigest()[:16]
        with self._lock:
            self._faces.pop(face_id, None)
            self._faces[face_id] = face
            if len(self._faces) > self._max_faces:
                del self._faces[next(iter(self._faces))]
        return face_id

    def resolve(self, face_id: str) -> FaceRef:
        """Return the face with this ID.

        Raises:
            SpooflensError: The ID is from before a restart, or the face's file has been deleted.
        """
        face = self._faces.get(face_id)
        if face is None or (isinstance(face.source, Path) and not face.source.exists()):
            raise SpooflensError(f"this face's file is no longer on the server ({UPLOAD_LIFETIME}); upload it again")
        return face
