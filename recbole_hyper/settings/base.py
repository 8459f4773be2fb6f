"""The base of all settings classes, and the messages for what they refuse."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from recbole_hyper.errors import UserError, closest, did_you_mean

AnySettings = TypeVar("AnySettings", bound="Strict")


class Strict(BaseModel):
    """Refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
        protected_namespaces=(),
    )

    @field_validator("*", mode="before")
    @classmethod
    def _keyword_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str) or info.field_name is None:
            return value
        keywords = {word.lower(): word for word in _keywords(cls.model_fields[info.field_name].annotation)}
        return keywords.get(value.strip().lower(), value)

    @classmethod
    def checked(cls: type[AnySettings], values: Mapping[str, Any]) -> AnySettings:
        """Validate `values`, or raise a `UserError` about the first one that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError(cls._explain(error)) from None

    def with_auto_as(self: AnySettings, values: Mapping[str, object]) -> AnySettings:
        """With these values for those of their settings that are `auto`."""
        return self.model_copy(update={key: values[key] for key in values if getattr(self, key) == "auto"})

    @classmethod
    def paths(cls) -> Iterator[str]:
        """Every key, with dots for nesting."""
        for name, field in cls.model_fields.items():
            yield name
            annotation: Any = field.annotation
            for inner in (annotation, *get_args(annotation)):
                if type(inner) is type(Strict) and issubclass(inner, Strict):
                    yield from (f"{name}.{path}" for path in inner.paths())

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors()[0]
        location = [str(part) for part in first["loc"]]
        paths = list(cls.paths())
        if first["type"] == "extra_forbidden":
            return unknown_key(".".join(location), paths)
        # After the key itself, pydantic appends list positions and the names of a union's members.
        while location and ".".join(location) not in paths:
            location.pop()
        problems = [each for each in error.errors() if list(each["loc"][: len(location)]) == location]
        reasons = dict.fromkeys(each["msg"].removeprefix("Value error, ").rstrip(".") for each in problems)
        if not location:
            return f"{next(iter(reasons))}."
        choices = [
            word for each in problems for word in each.get("ctx", {}).get("expected", "").split("'")[1::2]
        ]
        hint = did_you_mean(str(first["input"]), choices)
        return f"Bad value {first['input']!r} for {'.'.join(location)}: {'; or '.join(reasons)}.{hint}"


def unknown_key(key: str, paths: list[str]) -> str:
    """The message for a key that is misspelt, or right but in the wrong place."""
    name = key.rpartition(".")[2]
    block = key.removesuffix(name)
    # Later entries win: the key's own block, else the top level, else the target's block.
    ranked = sorted(paths, key=lambda path: (bool(block) and path.startswith(block), -path.count("."), path))
    by_name = {path.rpartition(".")[2]: path for path in ranked}
    match = closest(name, by_name)
    hint = f"Did you mean {by_name[match]}?" if match else "docs/settings.md lists the settings."
    return f"Unknown setting {key}. {hint}"


def _keywords(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        yield from [argument] if isinstance(argument, str) else _keywords(argument)
