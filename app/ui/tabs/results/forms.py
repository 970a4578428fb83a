"""Controls shared by the forms of the Results tab."""

import gradio as gr

NO_DATA_MESSAGE = "There is nothing to measure yet. Import a dataset in the Data tab, or start with the demo data."
RUN_ID_LIMIT = 2**31


def create_split_picker(label: str = "Part", default_label: str = "all, or test if fitted on it") -> gr.Dropdown:
    """Create a dropdown of splits whose default option, `default_label`, has an empty string as its value."""
    choices = [(default_label, ""), *((name, name) for name in ("train", "dev", "test", "all"))]
    return gr.Dropdown(choices, value="", label=label, filterable=False, scale=2, min_width=260)


def parse_run_id(text: str) -> int:
    """Parse a run ID from the URL, or raise `ValueError`."""
    if not 0 < (run_id := int(text)) < RUN_ID_LIMIT:
        raise ValueError(text)
    return run_id
