"""The base class of all settings models."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from spooflens.core.utils.errors import UsageError


class Settings(BaseModel):
    """An immutable pydantic model that rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def with_changes(self, **changes: Any) -> Self:
        """Return a validated copy with some fields replaced.

        Args:
            **changes: The new values. They may be strings, as on a command line.

        Raises:
            UsageError: A field is unknown, or a value is invalid.
        """
        try:
            return self.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = ".".join(map(str, first_error["loc"]))
            if first_error["type"] == "extra_forbidden":
                raise UsageError(
                    f"unknown setting {name!r}; choose from {', '.join(type(self).model_fields)}"
                ) from None
            raise UsageError(f"{name or 'settings'}: {first_error['msg']}") from None
