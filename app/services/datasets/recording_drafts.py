"""Unsaved webcam recordings. They are held in memory by ID, so that they survive a page reload."""

import threading
import uuid
from dataclasses import dataclass, field

from spooflens.app.services.datasets.recording import Recording
from spooflens.app.services.jobs import Job

DRAFT_TTL_SECONDS = 3600
FIRST_STEP = "live"


@dataclass
class RecordingDraft:
    """A recording, its current step, and the most recent job that tried to import it."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    recording: Recording = field(default_factory=Recording)
    step: str = FIRST_STEP
    import_job: Job | None = None

    @property
    def is_importing(self) -> bool:
        return self.import_job is not None and self.import_job.is_running

    @property
    def is_imported(self) -> bool:
        return self.import_job is not None and not self.import_job.is_running and bool(self.import_job.result)


class DraftStore:
    """Drafts by ID. They contain biometric data, so each is discarded DRAFT_TTL_SECONDS after its last use."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[RecordingDraft, threading.Timer]] = {}
        self._lock = threading.RLock()

    def create(self) -> RecordingDraft:
        """Return a new, empty draft."""
        return self._restart_ttl(RecordingDraft())

    def get(self, draft_id: str) -> RecordingDraft | None:
        """Return the draft and restart its TTL, or None if `draft_id` is unknown or has expired."""
        with self._lock:
            entry = self._entries.get(draft_id)
            return self._restart_ttl(entry[0]) if entry else None

    def discard(self, draft_id: str) -> None:
        """Drop the draft, if it exists."""
        with self._lock:
            if entry := self._entries.pop(draft_id, None):
                entry[1].cancel()

    def _restart_ttl(self, draft: RecordingDraft) -> RecordingDraft:
        timer = threading.Timer(DRAFT_TTL_SECONDS, self.discard, [draft.id])
        timer.daemon = True
        with self._lock:
            self.discard(draft.id)
            self._entries[draft.id] = draft, timer
            timer.start()
        return draft
