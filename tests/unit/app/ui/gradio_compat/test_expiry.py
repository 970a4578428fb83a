import gradio as gr
import pytest

from spooflens.app.ui.gradio_compat.error_handling import handle_errors


def test_event_with_a_deleted_upload_names_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    (file := tmp_path / "face.jpg").touch()
    value, callback = gr.File().preprocess(gr.FileData(path=str(file))), handle_errors(len)
    assert callback([value]) == 1
    file.unlink()
    with pytest.raises(gr.Error, match=r"face\.jpg is no longer on the server .* upload it again"):
        callback([value])
    assert callback([str(file)]) == 1  # a typed path is no upload
