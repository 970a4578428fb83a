import gradio as gr


def test_gradio_plot_still_has_no_point_events():
    assert not {"click", "select"} & set(map(str, gr.Plot.EVENTS))
