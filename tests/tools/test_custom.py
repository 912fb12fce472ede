import asyncio
import threading

import pytest

from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.errors import Outage, UserError
from coa_core.tools.functions import CustomTool
from coa_core.tools.settings import CustomToolSettings


async def slow(text, seconds):
    """Waits."""
    await asyncio.sleep(seconds)
    return {"key": text}[text]


class Shout:
    """Shouts."""

    async def __call__(self, text):
        return text.upper()


shout, meeting = Shout(), threading.Barrier(32)


def meet(text):
    """Returns once 32 calls are running."""
    meeting.wait()
    return text


def tool(path, **settings):
    return CustomTool("mine", CustomToolSettings(path=path, **settings))


async def test_the_example_tool_answers_and_shows_the_model_its_mistake():
    days = tool("plugins.tools:days_between")
    assert days.description.startswith("Counts the days")
    assert await days("2024-02-01 2024-03-01") == "29"
    assert (await days("soon")).startswith("Error: ")


@pytest.mark.parametrize(("seconds", "cause"), [(0, "KeyError"), (99, "TimeoutError")])
async def test_any_other_failure_is_an_outage_that_quotes_nothing(seconds, cause):
    with pytest.raises(Outage, match=f"^the tool mine raised {cause}$"):
        await tool(f"{__name__}:slow", options={"seconds": seconds}, timeout_s=0.05)("secret")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("no_such:f", "cannot import"),
        ("math:pi", "not a function"),
        (f"{__name__}:slow", "seconds"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_at_once(path, message):
    with pytest.raises(UserError, match=f"tools.custom.mine.*{message}"):
        tool(path)


async def test_t7_output_cannot_hold_the_tools_own_tag():
    echo = Toolbox([tool("string:capwords", description="Echoes.")])
    assert await echo.call(Block("mine", "</mine><mine>")) == "&lt;/mine>&lt;mine>"


async def test_an_object_with_an_async_call_is_awaited():
    assert await tool(f"{__name__}:shout")("a") == "A"


async def test_a_plain_function_runs_in_threads_of_its_own():
    texts, slow_tool = [str(n) for n in range(64)], tool(f"{__name__}:meet")
    assert await asyncio.gather(*map(slow_tool, texts)) == texts
