from spooflens.core.media.boxes import Box
from spooflens.core.media.video.face_tracking import DetectedFace, build_tracks, is_background


def test_face_that_replaces_subject_joins_its_track():
    subject, neighbor, distant, replacement = (
        Box(0, 0, 90, 90),
        Box(200, 0, 60, 60),
        Box(400, 0, 20, 20),
        Box(0, 300, 30, 30),
    )
    boxes = [[subject, distant]] * 20 + [[replacement, distant]] * 2 + [[subject, neighbor, distant]] * 2
    first, *others = build_tracks([[DetectedFace(box, None) for box in frame_boxes] for frame_boxes in boxes])
    assert [face.box for face in first] == [subject] * 20 + [replacement] * 2 + [subject] * 2
    assert {track[0].box: is_background(track, first) for track in others} == {neighbor: False, distant: True}
