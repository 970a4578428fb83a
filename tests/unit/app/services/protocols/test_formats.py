from types import SimpleNamespace

from spooflens.app.services.protocols.formats import format_latex


def test_characters_that_ot1_lacks_are_escaped():
    table = SimpleNamespace(title="", header=["row", "HTER"], rows=[["a<b>|c", "<0.1"]])
    latex = format_latex(SimpleNamespace(title="x>y", notes=[], tables=[table], counts=table))
    assert r"a\textless{}b\textgreater{}\textbar{}c & \textless{}0.1 \\" in latex
    assert not set(latex) & set("<>|")
