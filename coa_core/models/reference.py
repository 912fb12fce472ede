"""How params name a model: by a Hugging Face name, a folder, or an endpoint."""

from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag

from coa_core.models.remote.chat import Endpoint


def _form(value: Any) -> str:
    return "(endpoint)" if isinstance(value, dict | Endpoint) else "(name)"


ModelName = Annotated[str, Field(min_length=1)]

ChatModel = Annotated[
    Annotated[ModelName, Tag("(name)")] | Annotated[Endpoint, Tag("(endpoint)")],
    Discriminator(_form),
]
