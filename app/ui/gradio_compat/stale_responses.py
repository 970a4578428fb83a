"""Discards the responses of superseded requests. Gradio applies responses in the order in which they finish."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr

from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.presentation.markup import render_notice
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.generator_events import get_final_update
from spooflens.core.utils.errors import SpooflensError


class _RequestToken:
    """Identifies a request. It is garbage-collected when the request ends."""


def _accept_all(*_: Any) -> bool:
    return True


class StaleResponseFilter:
    """Makes the latest request win for one group of outputs. Register every event that writes to them with `on`.

    A session's new request starts immediately. The previous request's response is discarded, and a generator stops at
    its next yield.

    Args:
        error_panel: Shows an expected error, while the other HTML outputs are cleared. If None, errors are toasts.
    """

    def __init__(self, error_panel: gr.HTML | None = None) -> None:
        self._error_panel = error_panel
        self._latest_tokens: WeakValueDictionary[str | None, _RequestToken] = WeakValueDictionary()

    def on(
        self,
        triggers: Sequence[Any],
        callback: Callable[..., Any],
        inputs: Any,
        outputs: Sequence[Any],
        when: Callable[..., bool] = _accept_all,
        **options: Any,
    ) -> list[Any]:
        """Register `callback` as `gr.on` does, but with a separate event for each trigger.

        Args:
            triggers: Event listeners, which may include another event's `then` or `success`.
            callback: A function or generator function.
            inputs: The input components.
            outputs: The output components.
            when: A predicate on the callback's arguments. A request that it rejects does nothing and supersedes no
                other.
            **options: Listener options. Use `trigger_mode="always_last"` for a control that fires in bursts, such as a
                slider.

        Returns:
            The event of each trigger.
        """
        event_options = HIDDEN_PROGRESS | {"trigger_mode": "multiple"} | options
        wrapped = self.wrap(callback, outputs, when)
        return [trigger(wrapped, inputs, list(outputs), **event_options) for trigger in triggers]

    def wrap(
        self, callback: Callable[..., Any], outputs: Sequence[Any], when: Callable[..., bool] = _accept_all
    ) -> Callable[..., Any]:
        """Return `callback` with this filter applied, for an event that is registered elsewhere."""

        def iter_responses(*values: Any) -> Any:
            response = callback(*values)
            yield from response if inspect.isgenerator(response) else [response]

        def iter_current_responses(request: gr.Request, *values: Any) -> Iterator[Any]:
            if not when(*values):
                yield gr.skip()
                return
            token = self._latest_tokens[request.session_hash] = _RequestToken()
            try:
                with closing(iter_responses(*values)) as responses:
                    for response in responses:
                        if self._latest_tokens.get(request.session_hash) is not token:
                            break
                        yield response
            except (SpooflensError, OSError) as error:
                if self._latest_tokens.get(request.session_hash) is token:
                    if self._error_panel not in outputs:
                        raise
                    cleared = {output: "" for output in outputs if isinstance(output, gr.HTML)}
                    yield cleared | {self._error_panel: render_notice(format_ui_error(error), "error")}
            yield get_final_update()

        def get_response(request: gr.Request, *values: Any) -> Any:
            return next(iter_current_responses(request, *values))

        return handle_errors(
            _add_request_parameter(
                iter_current_responses if inspect.isgeneratorfunction(callback) else get_response, callback
            )
        )


def _add_request_parameter(wrapper: Any, callback: Callable[..., Any]) -> Callable[..., Any]:
    """Give `wrapper` the signature of `callback` with a leading `gr.Request`. Gradio injects arguments by signature."""
    request = inspect.Parameter("_request", inspect.Parameter.POSITIONAL_ONLY, annotation=gr.Request)
    parameters = [request, *inspect.signature(callback).parameters.values()]
    wrapper.__signature__ = inspect.Signature(parameters)
    wrapper.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters if isinstance(parameter.annotation, type)
    }
    return wrapper
