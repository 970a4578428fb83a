"""TODO"""

from spooflens.app.presentation.glossary import TERMS
from spooflens.app.presentation.markup import render_notice


def test_notice_annotates_terms_and_escapes_html():
    html = render_notice("<b>HTER</b> of --replace.jpg and SHTERN (--restart)")
    assert html.count("<abbr") == 1
    assert TERMS["HTER"] in html
    assert html.endswith("&lt;/b&gt; of --replace.jpg and SHTERN (--restart)</p>")
