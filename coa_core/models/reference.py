"""How params name a model: by a Hugging Face name, a folder, or an endpoint."""

from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field, Tag

from coa_core.models.remote.chat import Endpoint
from coa_core.models.settings import INT8


def _form(value: Any) -> str:
    return "(endpoint)" if isinstance(value, dict | Endpoint) else "(name)"


def _trainable(name: str) -> str:
    if name.endswith(INT8):
        raise ValueError(f"a model that is trained cannot be in int8; remove `{INT8}`")
    return name


ModelName = Annotated[str, Field(min_length=1), AfterValidator(_trainable)]

ChatModel = Annotated[
    Annotated[str, Field(min_length=1), Tag("(name)")] | Annotated[Endpoint, Tag("(endpoint)")],
    Discriminator(_form),
]
