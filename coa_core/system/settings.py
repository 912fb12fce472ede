"""What all typed settings share. The settings themselves live beside their components."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


# The keys that only say how work is carried out, by the name of the class that has them. They
# are listed here because some of those classes are in packages that do without pydantic. The
# sandbox's limits are not among them, since a program that exceeds one is graded as wrong.
EXECUTION_ONLY = {
    "RuntimeParams": ("max_outage_share",),
    "Hardware": ("device",),
    "SamplerSettings": (
        "deterministic",
        "cache_tokens",
        "max_batch",
        "rows_per_checkpoint",
        "vllm",
    ),
    "LearnerSettings": (
        *("micro_batch_tokens", "gradient_checkpointing", "processes", "nodes", "strategy"),
    ),
    "Service": ("api_key_env",),
    "Endpoint": ("concurrency", "retries", "timeout_s", "max_tokens_field", "price"),
    "WebSettings": ("url", "concurrency", "retries", "timeout_s"),
    "ToolSettings": ("retrieve_timeout_s",),
    "CustomToolSettings": ("timeout_s",),
    "McpServerSettings": ("timeout_s", "env"),
    "EnvironmentSettings": ("timeout_s",),
    "SandboxSettings": ("require_isolation",),
    "Pool": ("resident",),
}


def result_settings(params: Settings) -> dict[str, Any]:
    """The settings that define a result, as JSON. Only these make a stage or a checkpoint stale."""
    return _without_execution(params, params.model_dump(mode="json"))


def _without_execution(value: Any, dumped: Any) -> Any:
    if isinstance(value, BaseModel) or is_dataclass(value):
        classes = {each.__name__ for each in type(value).__mro__}
        dropped = {key for name in classes for key in EXECUTION_ONLY.get(name, ())}
        if "Endpoint" in classes and dumped.get("name"):
            dropped.add("url")  # without a name, only its address tells one server from another
        if "ToolSettings" in classes:  # whether there is a server matters, and not where it is
            dumped = dumped | {"retrieve_url": bool(dumped["retrieve_url"])}
        return {
            key: _without_execution(getattr(value, key), inner)
            for key, inner in dumped.items()
            if key not in dropped
        }
    if isinstance(value, Mapping):
        pairs = zip(dumped.items(), value.values(), strict=True)
        return {key: _without_execution(own, inner) for (key, inner), own in pairs}
    if isinstance(value, list | tuple):
        return [_without_execution(*pair) for pair in zip(value, dumped, strict=True)]
    return dumped
