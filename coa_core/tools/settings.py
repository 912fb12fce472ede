"""`tools` in params.yaml."""

from pydantic import PositiveFloat, PositiveInt, field_validator

from coa_core.service import check_url
from coa_core.settings import Settings
from coa_core.tools.web.settings import WebSettings


class ToolSettings(Settings):
    top_k: PositiveInt = 3
    retrieve_url: str | None = None
    retrieve_timeout_s: PositiveFloat = 30.0
    python: bool = True
    max_observation_chars: PositiveInt = 8000
    web: WebSettings | None = None

    @field_validator("retrieve_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url is not None:
            check_url(url)
        return url
