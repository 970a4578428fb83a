"""Resolve an adaptation method for the CLI and the library. This can execute a file, so the UI must not call it."""

import runpy
from pathlib import Path

from spooflens.core.adaptation.adapter import Adapter
from spooflens.core.adaptation.registry import AdaptationMethod, find_method
from spooflens.core.utils.errors import UsageError

MethodReference = str | type[Adapter] | AdaptationMethod


def resolve_method(reference: MethodReference) -> AdaptationMethod:
    """Return the method that `reference` identifies.

    Args:
        reference: A registered name, an `Adapter` subclass, an `AdaptationMethod`, or `FILE.py:CLASS`, which executes
            that file.

    Raises:
        UsageError: The name is unknown, or the file cannot be loaded or does not define such an adapter.
    """
    if isinstance(reference, AdaptationMethod):
        return reference
    if not isinstance(reference, str):
        return _create_custom_method(reference, getattr(reference, "__name__", repr(reference)))
    file, _, class_name = reference.rpartition(":")
    if reference.endswith(".py"):
        raise UsageError(f"name the adapter's class too, as in {reference}:MyAdapter")
    if not file.endswith(".py"):
        return find_method(reference)
    path = Path(file).expanduser()
    if not path.is_file():
        raise UsageError(f"{file}: no such file")
    try:
        namespace = runpy.run_path(str(path))
    except Exception as error:
        raise UsageError(f"{file} could not be loaded: {type(error).__name__}: {error}") from error
    if class_name not in namespace:
        raise UsageError(f"{file} defines no {class_name!r}")
    return _create_custom_method(namespace[class_name], f"{path.name}:{class_name}")


def _create_custom_method(adapter: object, name: str) -> AdaptationMethod:
    if not (isinstance(adapter, type) and issubclass(adapter, Adapter)):
        raise UsageError(f"{name} is not a subclass of {Adapter.__module__}.Adapter")
    return AdaptationMethod(name if ":" in name else f"class:{name}", adapter, adapter.Settings())
