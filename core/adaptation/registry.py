"""The registry of adaptation methods. Importing it does not import torch."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from spooflens.core.utils.errors import UsageError

if TYPE_CHECKING:
    from spooflens.core.adaptation.adapter import Adapter


class AdapterRegistration(NamedTuple):
    """A built-in method: its adapter class, its summary for the UI, and the settings that it overrides."""

    import_path: str  # MODULE:CLASS, relative to this package
    summary: str
    overrides: dict[str, Any] = {}  # noqa: RUF012


THREE_A_PATH = "methods.three_a:ThreeAAdapter"
NO_BANK = {"bank_size": 0, "contrastive": "off"}

DEFAULT_METHOD = "guarded"
METHODS = {
    "guarded": AdapterRegistration(
        "methods.guarded:GuardedAdapter", "settles unsure faces by sure ones, within a bound"
    ),
    "3a": AdapterRegistration(THREE_A_PATH, "3A-TTA: learns from pseudo-labels and a bank of sure faces"),
    "tent": AdapterRegistration("methods.tent:TentAdapter", "Tent: makes the model surer of its verdicts"),
    "oap": AdapterRegistration("methods.oap:OapAdapter", "OAP: retrains the classifier on its sure verdicts"),
    "none": AdapterRegistration("adapter:Adapter", "learns from answers alone"),
    "m0": AdapterRegistration("adapter:Adapter", "ablation: as none"),
    "m1": AdapterRegistration(
        THREE_A_PATH, "ablation: score pseudo-labels, no bank", NO_BANK | {"pseudo_labels": "score"}
    ),
    "m2": AdapterRegistration(
        THREE_A_PATH, "ablation: prototype pseudo-labels, no bank", NO_BANK | {"pseudo_labels": "prototype"}
    ),
    "m3": AdapterRegistration(THREE_A_PATH, "ablation: activation pseudo-labels, no bank", NO_BANK),
    "m4": AdapterRegistration(
        THREE_A_PATH, "ablation: m3 with a bank of all faces", {"selection": False, "contrastive": "off"}
    ),
    "m5": AdapterRegistration(THREE_A_PATH, "ablation: m3 with a bank of sure faces", {"contrastive": "off"}),
    "m6": AdapterRegistration(
        THREE_A_PATH, "ablation: m5 with a supervised contrastive loss", {"contrastive": "supervised"}
    ),
    "m7": AdapterRegistration(THREE_A_PATH, "ablation: as 3a"),
}


class AdaptationMethod(NamedTuple):
    """An adapter class with its settings, under the name that runs record."""

    name: str
    adapter: type["Adapter"]
    settings: "Adapter.Settings"

    def with_changes(self, /, **changes: Any) -> "AdaptationMethod":
        """Return a copy with the given settings changed and validated."""
        return self._replace(settings=self.settings.with_changes(**changes))


def find_method(name: str, /, **changes: Any) -> AdaptationMethod:
    """Return the registered method `name`, with `changes` applied to its settings.

    Raises:
        UsageError: `name` is not registered, or a change is invalid.
    """
    if name not in METHODS:
        raise UsageError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    adapter = resolve_name(f"{__package__}.{METHODS[name].import_path}")
    return AdaptationMethod(name, adapter, adapter.Settings().with_changes(**METHODS[name].overrides | changes))


def apply_setting_changes(methods: Sequence[AdaptationMethod], changes: dict[str, Any]) -> list[AdaptationMethod]:
    """Return `methods`, each with those of `changes` applied that name one of its settings.

    Raises:
        UsageError: No method has a setting named in `changes`, or a value is invalid.
    """
    method_fields = [type(method.settings).model_fields for method in methods]
    if methods and (unknown := [name for name in changes if not any(name in fields for fields in method_fields)]):
        valid_names = dict.fromkeys(name for fields in method_fields for name in fields)
        raise UsageError(f"unknown setting {unknown[0]!r}; choose from {', '.join(valid_names)}")
    return [
        method.with_changes(**{name: value for name, value in changes.items() if name in fields})
        for method, fields in zip(methods, method_fields, strict=True)
    ]
