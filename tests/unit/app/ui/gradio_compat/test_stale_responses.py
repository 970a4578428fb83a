from types import SimpleNamespace

import gradio as gr
import pytest

from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.core.utils.errors import Parameter, SpooflensError

REQUEST, OTHER_SESSION_REQUEST = (SimpleNamespace(session_hash=name) for name in ("ann", "bob"))


def iter_responses(name):
    yield from (f"{name} {index}" for index in range(3))


def test_new_request_supersedes_only_its_own_session():
    draw = StaleResponseFilter().wrap(iter_responses, [])
    old, others = draw(REQUEST, "old"), draw(OTHER_SESSION_REQUEST, "other")
    assert [next(old), next(others)] == ["old 0", "other 0"]
    assert list(draw(REQUEST, "new")) == ["new 0", "new 1", "new 2", gr.skip()]
    assert list(old) == [gr.skip()]
    assert list(others) == ["other 1", "other 2", gr.skip()]


def test_error_replaces_outputs_unless_request_is_stale():
    error_panel, maps = gr.HTML(), gr.HTML()
    stale_filter = StaleResponseFilter(error_panel=error_panel)

    def fail(is_superseded):
        if is_superseded:
            stale_filter.wrap(lambda: "newer", [error_panel])(REQUEST)
        raise SpooflensError("the name is taken; replace it", Parameter("replace"))

    updates = stale_filter.wrap(fail, [error_panel, maps])(REQUEST, False)
    assert "replace it (tick “Replace”)" in updates[error_panel]
    assert updates[maps] == ""
    assert stale_filter.wrap(fail, [error_panel, maps])(REQUEST, True) == gr.skip()
    with pytest.raises(gr.Error, match="tick “Replace”"):
        StaleResponseFilter().wrap(fail, [error_panel])(REQUEST, False)


def test_declined_request_does_not_supersede_running_request():
    stale_filter = StaleResponseFilter()
    running = stale_filter.wrap(iter_responses, [])(REQUEST, "old")
    assert next(running) == "old 0"
    assert stale_filter.wrap(str.upper, [], when=bool)(REQUEST, "") == gr.skip()
    assert next(running) == "old 1"
    assert stale_filter.wrap(str.upper, [], when=bool)(REQUEST, "new") == "NEW"
    assert list(running) == [gr.skip()]
