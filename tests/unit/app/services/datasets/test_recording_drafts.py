from unittest.mock import patch

from spooflens.app.services.datasets.recording_drafts import DraftStore


def test_draft_is_discarded_when_its_timer_fires():
    with patch("threading.Timer") as timer:
        drafts = DraftStore()
        draft = drafts.create()
        assert drafts.get(draft.id) is draft
    timer.return_value.cancel.assert_called_once()
    _, callback, arguments = timer.call_args.args
    callback(*arguments)
    assert drafts.get(draft.id) is None
