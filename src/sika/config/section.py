"""What every part of the settings has in common."""

from typing import Annotated, Any

from pydantic import AfterValidator, AnyHttpUrl, BaseModel, ConfigDict, Field, model_validator

MIB = 1024 * 1024

Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=10**7)]
# Settings as the file has them, before validation: all of them, a section, or an entry of a list.
RawSettings = dict[str, Any]


def _origin(text: str) -> str:
    if "*" in text:
        raise ValueError("list each origin; a wildcard is not allowed")
    url = AnyHttpUrl(text)
    if url.path != "/" or url.query:
        raise ValueError("an origin is a scheme, a host and a port, with no path")
    return str(url).removesuffix("/")


Origin = Annotated[str, AfterValidator(_origin)]


class Section(BaseModel):
    """The base of every settings class: frozen, and keeping unknown keys so that they can be reported."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        """Drops keys that have no value, which is what remains when their entries are commented out."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class Plugin(Section):
    """An entry whose other keys are handed to the class or function that it names."""

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})
