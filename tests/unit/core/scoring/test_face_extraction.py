from tests.helpers.video_files import encode_video, make_numbered_frames


def test_video_over_face_budget_is_rejected(toy_pipeline, monkeypatch):
    monkeypatch.setattr("spooflens.core.scoring.face_extraction.MAX_EXTRA_VIDEO_FACES", 3)
    assert toy_pipeline.score(encode_video(make_numbered_frames(5)[2:])).results[0].status == "ok"
    assert "more than 3 faces" in toy_pipeline.score(encode_video(make_numbered_frames(6)[2:])).results[0].error
