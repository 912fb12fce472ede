"""`coa serve`: an agent or a team behind an OpenAI-compatible chat endpoint."""

import asyncio
import ipaddress
import socket
from pathlib import Path
from typing import Annotated

import uvicorn
from cyclopts import Parameter
from cyclopts.validators import Number

from coa_core.commands.options import (
    Amount,
    Count,
    Database,
    Model,
)
from coa_core.net.service import read_key
from coa_core.serving.assistant import open_assistant
from coa_core.serving.endpoint import Limits, make_app
from coa_core.system.errors import UserError


def serve(
    *,
    model: Model = None,
    database: Database = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    key_env: str | None = None,
    max_requests: Count = Limits.max_requests,
    max_bytes: Count = Limits.max_bytes,
    timeout: Annotated[Amount, Parameter(validator=Number(gte=1))] = Limits.timeout_s,
) -> None:
    """Serves until it is interrupted.

    Args:
        host: Any address but loopback needs --key-env.
        key_env: The variable that holds the key which callers must give.
        max_requests: The most requests that are worked on at once.
        max_bytes: The largest request.
        timeout: The seconds that a request may take.
    """
    limits = Limits(max_requests, max_bytes, timeout)
    key = read_key(key_env, "coa serve --key-env") if key_env else None
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if key is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise UserError(
                f"{host} is not loopback, and callers can make the model run code. Put a key in "
                "an environment variable, and name it with --key-env."
            )
        listening = socket.create_server(address, family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host}:{port} ({error}). Set --host or --port."
        ) from None

    async def run() -> None:
        async with open_assistant(model) as assistant:
            app = make_app(
                assistant,
                Path(model or "agent").name.removesuffix(".json"),
                key,
                limits,
                database or "",
            )
            config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)
            shown = f"[{host}]" if ":" in host else host
            print(f"Serving on http://{shown}:{listening.getsockname()[1]}/v1", flush=True)
            await uvicorn.Server(config).serve([listening])

    with listening:
        asyncio.run(run())
