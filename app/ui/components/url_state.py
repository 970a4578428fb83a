"""Stores the active tab and its control values in the URL, so that reload, Back and a shared link restore them."""

import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlencode

import gradio as gr

from spooflens.app.ui.gradio_compat.custom_events import declare_custom_events
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST, SKIP_VALIDATION, UNQUEUED
from spooflens.app.ui.script_loader import load_script


@dataclass(frozen=True)
class UrlParameter:
    """The binding of one component to one query parameter."""

    source: Any
    """The component whose value is written to the URL."""
    parse: Callable[[str], Any] = str
    """Converts the parameter's text to a value. It raises `ValueError` for invalid text."""
    serialize: Callable[[Any], Any] = lambda value: value
    """Converts a value to the parameter's text. Returning None omits the parameter."""
    tabs: gr.Tabs | None = None
    """Nested tabs, if `source` holds the ID of the selected one."""

    def to_query_values(self, value: Any) -> list[Any]:
        """Serialize `value`, or each item of a list, and drop empty results."""
        serialized = map(self.serialize, value if isinstance(value, list) else [value])
        return [text for text in serialized if text not in (None, "")]

    def get_restore_update(self, texts: list[str]) -> dict[Any, Any]:
        """Return the component updates for the parameter's values in the URL.

        Raises:
            ValueError: One of `texts` is invalid, or is not among the component's choices.
        """
        source, values = self.source, [self.parse(text) for text in texts]
        if isinstance(source, gr.Radio) or (isinstance(source, gr.Dropdown) and not source.allow_custom_value):
            options = [value for _, value in source.choices]
            values = [options[list(map(str, options)).index(text)] for text in texts]
        is_list = source.multiselect if isinstance(source, gr.Dropdown) else isinstance(source.value, list)
        tabs_update = {self.tabs: gr.Tabs(selected=values[0])} if self.tabs else {}
        return {source: values if is_list else values[0]} | tabs_update

    def get_reset_update(self) -> dict[Any, Any]:
        """Return the updates for a URL that omits this parameter: the default if that is omitted from URLs, or none."""
        default = deepcopy(self.source.value)
        if self.to_query_values(default):
            return {}
        if self.tabs is None:
            return {self.source: default}
        first = next(tab for tab in self.tabs.children if isinstance(tab, gr.Tab))
        return {self.source: default, self.tabs: gr.Tabs(selected=first.id)}


class UrlState:
    """The URL parameters of every tab, and the events that synchronize them with the browser."""

    def __init__(self) -> None:
        self._parameters: dict[Any, dict[str, UrlParameter]] = {}

    def register_tab(self, tab: gr.Tab) -> None:
        """Register `tab`. Call before adding other listeners to it, since an event's listeners run sequentially."""
        self._parameters[tab.id] = {}
        tab.select(None, js=f"() => {{ dispatchEvent(new CustomEvent('tab-opened', {{detail: '{tab.id}'}})); }}")

    def add_parameter(self, tab: gr.Tab, name: str, parameter: UrlParameter) -> None:
        """Add a parameter to `tab`. If the tab already uses `name`, a numeric suffix is appended."""
        existing = self._parameters[tab.id]
        names = (name, *(f"{name}{number}" for number in range(2, len(existing) + 2)))
        existing[next(candidate for candidate in names if candidate not in existing)] = parameter

    def connect(self, blocks: gr.Blocks, tabs: gr.Tabs, active_tab: gr.State, workspace_changed: gr.State) -> None:
        """Connect the events that write and restore the URL. Call once, after all tabs are built."""
        first_tab, requested = active_tab.value, gr.State(None)
        events = {tab: f"write_{tab}" for tab in self._parameters}
        js = declare_custom_events(load_script("components/url_state"), events)
        bridge = gr.HTML("", html_template="", js_on_load=js, visible="hidden", first=first_tab)
        parameters = [
            parameter for tab_parameters in self._parameters.values() for parameter in tab_parameters.values()
        ]
        sources = [parameter.source for parameter in parameters]

        def encode_query(event: gr.EventData, *values: Any) -> str:
            named = zip(self._parameters[event.tab].items(), values, strict=True)
            texts = {name: parameter.to_query_values(value) for (name, parameter), value in named}
            return json.dumps(
                {"request_id": event.request_id, "query": urlencode({"tab": event.tab} | texts, doseq=True)}
            )

        def restore_parameters(default_tab: str | None, query: str) -> dict[Any, Any]:
            query_values = parse_qs(query.removeprefix("?"))
            name = next((name for name in query_values.get("tab", []) if name in self._parameters), default_tab)
            update: dict[Any, Any] = {requested: (name, query)}
            # After Back or Forward, an omitted parameter was empty. The exception is a bare `?tab=x`, a history entry
            # that the user left before its parameters were written.
            if default_tab and query_values.keys() & self._parameters.get(name, {}).keys():
                for parameter in self._parameters[name].values():
                    update |= parameter.get_reset_update()
            for key in self._parameters.get(name, {}).keys() & query_values:
                with suppress(ValueError):
                    update |= self._parameters[name][key].get_restore_update(query_values[key])
            return update

        def select_tab(restored: tuple[str | None, str], current_tab: str) -> dict[Any, Any]:
            (name, query), nonce = restored, uuid.uuid4().hex
            update: dict[Any, Any] = {bridge: json.dumps({"restored": query, "nonce": nonce})}
            if name == current_tab:
                return update | {workspace_changed: nonce}
            return update | {tabs: gr.Tabs(selected=name), active_tab: name} if name else update

        # One event per tab, since a component that has been an input slows every later message: see HIDDEN_PROGRESS.
        for tab, event in events.items():
            inputs = [parameter.source for parameter in self._parameters[tab].values()]
            getattr(bridge, event)(encode_query, inputs, bridge, **ALWAYS_LAST | UNQUEUED | SKIP_VALIDATION)
        gr.on(
            [source.change for source in sources],
            None,
            js="() => { dispatchEvent(new Event('url-parameter-changed')); }",
        )
        outputs = [requested, *sources, *(parameter.tabs for parameter in parameters if parameter.tabs)]
        for trigger, default_tab in ((blocks.load, None), (bridge.input, first_tab)):
            restored = trigger(
                partial(restore_parameters, default_tab), bridge, outputs, js="() => location.search", **ALWAYS_LAST
            )
            restored.success(
                select_tab, [requested, active_tab], [bridge, tabs, active_tab, workspace_changed], **ALWAYS_LAST
            )
