import gradio as gr

from spooflens.app.ui.gradio_compat.custom_events import declare_custom_events


def test_gradio_still_requires_event_name_literal():
    script = "trigger(EVENTS.score);"
    assert not hasattr(gr.HTML(js_on_load=script), "write_score")
    assert hasattr(gr.HTML(js_on_load=declare_custom_events(script, {"score": "write_score"})), "write_score")
