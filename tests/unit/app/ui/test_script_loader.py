from spooflens.app.ui.script_loader import load_script


def test_required_script_is_inlined():
    assert load_script("gradio_compat/html_updates") in load_script("components/label_editor")
