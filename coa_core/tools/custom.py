"""A tool of the user's own."""

import asyncio
from dataclasses import replace
from functools import partial

from coa_core.system.plugins import find_plugin, refuse_unless_callable_with
from coa_core.system.secrets import resolved
from coa_core.tools.functions import FunctionTool, Signature
from coa_core.tools.settings import CustomToolSettings
from coa_core.tools.worker import Worker

_AT_ONCE = 32  # a call's time starts when it has its place


class CustomTool:
    """A plain or async function, of one text or of typed arguments."""

    def __init__(self, tag: str, settings: CustomToolSettings) -> None:
        key, options = f"tools.custom.{tag}", settings.options
        found = find_plugin(settings.path, f"{key}.path")
        signature = Signature.of(tag, found, key, settings.description, hidden=options)
        given = (signature.spec.parameters or {}).get("properties", {})
        texts = [] if signature.arguments else [None]
        refuse_unless_callable_with(found, settings.path, key, *texts, **given, **options)
        self.tag, self.description = tag, signature.spec.description
        self.spec = replace(signature.spec, stateful=settings.stateful)
        function = partial(found, **resolved(options, key))
        self._tool = partial(FunctionTool, signature, function, timeout_s=settings.timeout_s)
        self._places = asyncio.Semaphore(_AT_ONCE)

    async def __call__(self, text: str) -> str:
        async with self._places:
            with Worker() as thread:  # of its own, so that a hung call holds up no other
                return await self._tool(thread)(text)
