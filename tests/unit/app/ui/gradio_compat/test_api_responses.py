from gradio_client.utils import is_file_obj

from spooflens.app.ui.gradio_compat.api_responses import drop_path_key


def test_gradio_client_still_treats_row_with_path_as_file():
    row = {"path": "face.jpg", "verdict": "live"}
    assert is_file_obj(row)
    assert drop_path_key(row) == {"verdict": "live"}
