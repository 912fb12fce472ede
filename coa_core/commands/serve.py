"""`coa serve`: an agent or a team behind an OpenAI-compatible chat endpoint."""

import asyncio
import ipaddress
import socket
from pathlib import Path

import uvicorn

from coa_core.net.service import read_key
from coa_core.serving.assistant import open_assistant
from coa_core.serving.endpoint import Limits, make_app
from coa_core.system.errors import UserError


def serve(
    model: str | None,
    host: str,
    port: int,
    key_env: str | None,
    limits: Limits,
    database: str | None = None,
) -> None:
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
