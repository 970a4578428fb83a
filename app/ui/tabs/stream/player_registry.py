"""The players of each UI session. A stream holds weights and a memory bank, so it closes when its session ends or
idles.
"""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from spooflens.core.utils.errors import SpooflensError

if TYPE_CHECKING:
    from spooflens.app.services.streams.player import StreamPlayer

MAX_PLAYERS = 16
IDLE_TIMEOUT_SECONDS = 30 * 60
SessionId = str | None


class PlayerRegistry:
    """A session has at most one stream and one replay, so viewing a stored run leaves a paused stream open."""

    def __init__(self) -> None:
        self._streams: dict[SessionId, StreamPlayer] = {}
        self._replays: dict[SessionId, StreamPlayer] = {}
        # Two quick clicks must not start two players. A replay has its own lock, since a stream is slow to start.
        self._stream_lock, self._replay_lock = threading.Lock(), threading.Lock()

    def get_stream(self, session: SessionId) -> "StreamPlayer | None":
        """Return the stream that `session` started last, whether or not it has ended."""
        return self._streams.get(session)

    def get_all(self, session: SessionId) -> list["StreamPlayer"]:
        """Return the stream and the replay of `session`, in that order."""
        return [player for players in (self._streams, self._replays) if (player := players.get(session))]

    def find_by_run(self, session: SessionId, run_id: int | None) -> "StreamPlayer | None":
        """Return the player of `session` whose runs include `run_id`."""
        return next((player for player in self.get_all(session) if run_id in player.run_ids.values()), None)

    def find_by_form(self, session: SessionId, form_key: str) -> "StreamPlayer | None":
        """Return the player of `session` that was started from the form values with this `form_key`."""
        return next((player for player in self.get_all(session) if player.form_key == form_key), None)

    def open_stream(self, session: SessionId, form_key: str, start: Callable[[], "StreamPlayer"]) -> "StreamPlayer":
        """Return the stream with `form_key`, calling `start` if there is none. If that fails, the earlier one stays."""
        if (player := self.get_stream(session)) and player.form_key == form_key:
            return player
        with self._stream_lock:
            if (player := self.get_stream(session)) is None or player.form_key != form_key:
                self._close_idle(session)
                if len(self._streams.keys() - {session}) >= MAX_PLAYERS:
                    raise SpooflensError(f"{MAX_PLAYERS} streams are open on this server; try again when one has ended")
                player = start()
                player.form_key = form_key
                self.close_session(session)
                self._streams[session] = player
            return player

    def open_run(self, session: SessionId, run_id: int, start_replay: Callable[[], "StreamPlayer"]) -> "StreamPlayer":
        """Return the player that has `run_id`, calling `start_replay` if there is none."""
        with self._replay_lock:
            if (player := self.find_by_run(session, run_id)) is None:
                player = start_replay()
                self._set_replay(session, player)
            return player

    def reset(self, session: SessionId, player: "StreamPlayer") -> None:
        """Close `player`, and keep a rewound replay of it.

        A Play event that was sent before the tab was cleared still refers to the old run. The replay shows that the run
        was reset rather than lost in a server restart, so that event starts a new stream.
        """
        self.close_player(session, player)
        self._set_replay(session, player.create_replay())

    def _set_replay(self, session: SessionId, player: "StreamPlayer") -> None:
        self._close_idle(session)
        if previous := self._replays.get(session):
            previous.close()
        self._replays[session] = player

    def _close_idle(self, active_session: SessionId) -> None:
        for session, player in [*self._streams.items(), *self._replays.items()]:
            if session != active_session and time.monotonic() - player.last_used_time > IDLE_TIMEOUT_SECONDS:
                self.close_player(session, player)

    def close_player(self, session: SessionId, player: "StreamPlayer") -> None:
        """Close and remove one player of `session`."""
        for players in (self._streams, self._replays):
            if players.get(session) is player:
                players.pop(session, None)
        player.close()

    def close_session(self, session: SessionId) -> None:
        """Close and remove every player of `session`."""
        for player in self.get_all(session):
            self.close_player(session, player)
