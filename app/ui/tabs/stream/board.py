"""Render one step of a stream as HTML: its status, its batch and both queues of the memory bank."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from spooflens.app.presentation.chart_utils import overlay_heatmap, to_data_uri
from spooflens.app.presentation.markup import render_template
from spooflens.app.presentation.palette import LIVE_COLOR, SPOOF_COLOR
from spooflens.core.media.boxes import Crop
from spooflens.data_catalog.crops.crop_store import read_crop

if TYPE_CHECKING:
    from spooflens.app.services.streams.replay import StepSnapshot

FACE_SIZE, THUMBNAIL_SIZE = 144, 64


@lru_cache(maxsize=1024)
def _load_thumbnail(file: Path) -> str:
    return to_data_uri(read_crop(file), THUMBNAIL_SIZE)


def _encode_thumbnail(crop: Path | Crop | None) -> str | None:
    if crop is None:
        return None
    return _load_thumbnail(crop) if isinstance(crop, Path) else to_data_uri(crop, THUMBNAIL_SIZE)


def load_face_crop(snapshot: "StepSnapshot", position: int) -> Crop | None:
    """Return the crop at stream `position`, or None if it was not recorded."""
    crop = snapshot.crops.get(position)
    return read_crop(crop) if isinstance(crop, Path) else crop


def _encode_face_images(snapshot: "StepSnapshot", row: int, position: int) -> dict[str, str]:
    if (crop := load_face_crop(snapshot, position)) is None:
        return {}
    images = {"face": to_data_uri(crop, FACE_SIZE)}
    if snapshot.maps is not None:
        for label, intensity, color in zip(
            ("live", "spoof"), snapshot.maps[row], (LIVE_COLOR, SPOOF_COLOR), strict=True
        ):
            images[label] = to_data_uri(overlay_heatmap(crop[::4, ::4], intensity / 255, color))
    return images


def render_stream_status(snapshot: "StepSnapshot", last_step: int) -> str:
    """Render the status line, the result message of an ended stream, and the cumulative error rates."""
    from spooflens.app.presentation.stream_titles import format_no_update, format_stream_title

    has_ended = snapshot.step["step"] == last_step and snapshot.run.status != "running"
    no_update_message = (
        "" if snapshot.updated else format_no_update(snapshot.run.settings["method"], snapshot.step["note"])
    )
    return render_template(
        "tabs/stream/status",
        snapshot=snapshot,
        last_step=last_step,
        title=format_stream_title(snapshot.run),
        has_ended=has_ended,
        no_update_message=no_update_message,
    )


def render_stream_board(snapshot: "StepSnapshot") -> str:
    """Render the pending query, the batch and the memory bank."""
    bank_faces = [face for faces in (*snapshot.bank.values(), *snapshot.evicted.values()) for face in faces]
    return render_template(
        "tabs/stream/board",
        snapshot=snapshot,
        face_images=[_encode_face_images(snapshot, row, face["position"]) for row, face in enumerate(snapshot.batch)],
        thumbnails={face["position"]: _encode_thumbnail(snapshot.crops[face["position"]]) for face in bank_faces},
        bank_size=snapshot.run.settings["adaptation"].get("bank_size", 0),
    )
