"""A tool of the user's own."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

from coa_core.system.errors import Outage, UserError
from coa_core.system.plugins import load_plugin
from coa_core.tools.settings import CustomToolSettings

_AT_ONCE = 32  # a call's time starts when it has its place


class CustomTool:
    """A function from text to text, plain or async. A ValueError is the model's mistake."""

    def __init__(self, tag: str, settings: CustomToolSettings) -> None:
        key = f"tools.custom.{tag}"
        self._function = load_plugin(settings.path, f"{key}.path", settings.options)
        self.tag, self._timeout_s = tag, settings.timeout_s
        summary = (inspect.getdoc(self._function) or "").split("\n")[0]
        self.description = settings.description or summary
        if not self.description:
            raise UserError(f"{key}: give {settings.path} a docstring, or set `description`.")
        self._places, self._threads = asyncio.Semaphore(_AT_ONCE), ThreadPoolExecutor(_AT_ONCE)

    async def __call__(self, text: str) -> str:
        try:
            async with self._places, asyncio.timeout(self._timeout_s):
                loop = asyncio.get_running_loop()
                result = await loop.run_in_executor(self._threads, self._function, text)
                return str(await result if inspect.isawaitable(result) else result)
        except ValueError as error:
            return f"Error: {error}"
        except Exception as error:  # its message is left out, since it may quote a key
            raise Outage(f"the tool {self.tag} raised {type(error).__name__}") from error
