import gradio as gr
import pytest


def test_gradio_still_validates_against_initial_choices():
    """`SKIP_VALIDATION`."""
    with pytest.raises(gr.Error, match="not in the list of choices"):
        gr.Radio([]).preprocess("added by an update")
