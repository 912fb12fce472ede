"""A tool of the user's own."""

import asyncio
import inspect
from functools import partial

from coa_core.errors import Outage, UserError
from coa_core.plugins import load_plugin
from coa_core.tools.settings import CustomToolSettings


class CustomTool:
    """A function from text to text, plain or async. A ValueError is the model's mistake."""

    def __init__(self, tag: str, settings: CustomToolSettings) -> None:
        key = f"tools.custom.{tag}"
        function = load_plugin(settings.path, f"{key}.path")
        self.tag, self._timeout_s = tag, settings.timeout_s
        self.description = settings.description or (inspect.getdoc(function) or "").split("\n")[0]
        if not self.description:
            raise UserError(f"{key}: give {settings.path} a docstring, or set `description`.")
        try:
            inspect.signature(function).bind("", **settings.options)
        except TypeError as error:
            raise UserError(
                f"{key}: {settings.path} must take the model's text and its `options` ({error})."
            ) from None
        self._function = partial(function, **settings.options)

    async def __call__(self, text: str) -> str:
        try:
            async with asyncio.timeout(self._timeout_s):
                if inspect.iscoroutinefunction(self._function):
                    return str(await self._function(text))
                return str(await asyncio.to_thread(self._function, text))
        except ValueError as error:
            return f"Error: {error}"
        except Exception as error:  # its message is left out, since it may quote a key
            raise Outage(f"the tool {self.tag} raised {type(error).__name__}") from error
