"""The Results tab: stored runs, comparisons of models, protocol tables and the SQL console."""

from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.tabs.results import comparison, console, protocols, runs

SECTIONS = {
    "runs": ("Runs", runs.build_runs_section),
    "compare": ("Compare", comparison.build_comparison_section),
    "protocols": ("Protocols", protocols.build_protocols_section),
    "sql": ("SQL console", console.build_console_section),
}


def build_results_tab(context: UiContext) -> None:
    """Build the Results tab, with one nested tab per entry of `SECTIONS`."""
    context.build_section_tabs(SECTIONS)
