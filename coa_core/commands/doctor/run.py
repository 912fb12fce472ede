"""Runs the checks, and prints a line for each."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any

from coa_core.commands.check import refuse_changed_rank, refuse_leftover_overrides
from coa_core.commands.doctor import machine, models, services
from coa_core.commands.needs import CheckWarning, Needs
from coa_core.models.vllm.placement import Gpus
from coa_core.params import read_params
from coa_core.system.errors import Outage, UserError

Check = Callable[[], Awaitable[str]]  # says what it found, or raises with the fix


def doctor(*, gpus: str | None = None) -> None:
    """Runs every check.

    Args:
        gpus: Only print the plan for a node with these GPUs, as in 8x80.
    """
    given = machine.described(gpus) if gpus else None
    refuse_leftover_overrides()
    params: dict[str, Any] = read_params()
    refuse_changed_rank(params)
    _say("ok", "params", "valid for every stage")
    needs = Needs(params)
    failed = asyncio.run(_run(_plans(needs, given) if given else _checks(needs)))
    teaches = needs.teaches and not given
    if teaches and failed:  # it could exhaust memory, or spend money to no purpose
        _say("skip", "teacher", "it is run once the checks above pass")
    elif teaches:
        failed = asyncio.run(_run([("teacher", partial(models.teacher_run, needs))]))
    if failed:
        raise UserError(f"{failed} of the checks failed. Mend them, and run `coa doctor` again.")


def _checks(needs: Needs) -> Iterator[tuple[str, Check]]:
    tools, agent = needs.params["rl"].tools, needs.params["rl"].agent
    for name, source in needs.params["prepare"].data.sources.items():
        yield (
            f"data {name}",
            partial(
                services.data,
                source,
                bool(needs.params["rl"].judge),
                bool(tools.environment),
                tools.sql,
            ),
        )
    for key, (path, options) in needs.plugins.items():
        yield key, partial(services.plugin, key, path, options)
    for name, (endpoint, key) in needs.endpoints.items():
        yield f"endpoint {name}", partial(services.endpoint, endpoint, key)
    for name, custom in tools.custom.items():
        yield f"tools.custom.{name}", partial(services.custom_tool, name, custom)
    for name, server in tools.mcp.items():
        yield f"tools.mcp.{name}", partial(services.mcp_server, name, server)
    if tools.sql:
        yield "tools.sql", partial(services.databases, tools.sql)
    if tools.environment:
        yield "tools.environment", partial(services.environment, tools.environment)
    if tools.wiki and tools.retrieve_url:
        yield "retrieve server", partial(services.retrieve, tools)
    if tools.web:
        yield "web search", partial(services.web, tools.web)
    if os.environ.get("MLFLOW_TRACKING_URI", "").startswith("http"):
        yield "MLflow", services.mlflow
    yield "sandbox", partial(machine.sandbox, needs)
    for source in needs.local:
        yield f"template of {source}", partial(models.template, source)
        yield f"stop tokens of {source}", partial(models.stop_tokens, source)
        yield f"loss mask of {source}", partial(models.loss_mask, source)
    for source in needs.trained if agent.format == "native" else ():
        yield f"tool calls of {source}", partial(models.tool_calls, source)
    yield "disk", partial(machine.disk, needs)
    yield from _plans(needs, None)
    for source in needs.local:
        yield f"sampler and learner of {source}", partial(models.agreement, needs, source)


def _plans(needs: Needs, gpus: Gpus | None) -> Iterator[tuple[str, Check]]:
    for stage in machine.stages_with_models(needs):
        yield f"memory of {stage}", partial(machine.stage_plan, needs, stage, gpus)


async def _run(checks: Iterable[tuple[str, Check]]) -> int:
    failures: list[str] = []
    for name, check in checks:
        try:
            _say("ok", name, await check())
        except CheckWarning as caution:
            _say("warn", name, str(caution))
        except (UserError, Outage) as error:
            if str(error) not in failures:  # one missing model would fail five checks
                failures.append(str(error))
                advice = "\nStart the service, or mend its address." * isinstance(error, Outage)
                _say("FAIL", name, f"{error}{advice}")
    return len(failures)


def _say(status: str, name: str, text: str) -> None:
    print(f"{status:<5}{name}: {text}".replace("\n", "\n       "), flush=True)
