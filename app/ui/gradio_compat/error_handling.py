"""Conversion of expected errors in event callbacks to toasts."""

import functools
import html
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gradio as gr

from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.ui.gradio_compat.expiry import check_uploaded_inputs
from spooflens.core.utils.errors import SpooflensError


@contextmanager
def _convert_errors_to_toast() -> Iterator[None]:
    try:
        yield
    except (SpooflensError, OSError) as error:
        raise gr.Error(html.escape(format_ui_error(error)), print_exception=False) from error


def handle_errors(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a callback so that a `SpooflensError`, an `OSError` or an expired input upload shows a one-line toast."""

    @functools.wraps(callback)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        with _convert_errors_to_toast():
            check_uploaded_inputs(args)
            return callback(*args, **kwargs)

    @functools.wraps(callback)
    def iterate_generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with _convert_errors_to_toast():
            check_uploaded_inputs(args)
            yield from callback(*args, **kwargs)

    return iterate_generator if inspect.isgeneratorfunction(callback) else call_function
