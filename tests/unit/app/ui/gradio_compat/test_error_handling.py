from gradio.utils import error_payload

from spooflens.core.utils.errors import SpooflensError


def test_gradio_still_hides_messages_of_other_exception_types():
    assert error_payload(SpooflensError("unreadable"), show_error=False)["error"] is None
