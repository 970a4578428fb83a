"""HTML rendering with Jinja templates. All values are autoescaped."""

from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup

from spooflens.app.presentation.assets import read_asset
from spooflens.app.presentation.chart_utils import to_data_uri
from spooflens.app.presentation.control_labels import format_ui_message
from spooflens.app.presentation.glossary import annotate_terms, render_term
from spooflens.app.services.formatting import INTERVAL_NOTE, format_cell, format_percent, format_rate_parts
from spooflens.data_catalog.crops.crop_store import read_crop

THUMBNAIL_SIDE = 160

_templates = jinja2.Environment(
    loader=jinja2.FunctionLoader(partial(read_asset, "templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "percent": format_percent,
    "cell": format_cell,
    "with_terms": annotate_terms,
    "ui_message": format_ui_message,
}
_templates.globals["term"] = render_term
_templates.globals["thumbnail"] = lambda file, side=THUMBNAIL_SIDE: to_data_uri(read_crop(file), side)


def render_template(template: str, **values: Any) -> str:
    """Render `template`, a name for `read_asset`, with `values`."""
    return _templates.get_template(template).render(values)


def _render_rate(rate: Any, with_interval: bool = True) -> Markup:
    value, details = format_rate_parts(rate, with_interval)
    return Markup('<span class="rate" title="{}"><b>{}</b> <small>{}</small></span>').format(
        INTERVAL_NOTE, value, details
    )


_templates.filters["rate"] = _render_rate


def render_notice(text: str, kind: str = "info") -> str:
    """Render `text` as a notice of the `kind` "info", "success" or "error"."""
    return render_template("notice", text=annotate_terms(text), kind=kind)
