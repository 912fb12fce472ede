"""What a member's reply costs: money if there are prices, and otherwise compute."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from coa_core.models.remote.endpoint import Endpoint, Price
from coa_core.runtime.checkpoints import OWN, checkpoint_named
from coa_core.types import Chat, Message, Reply, Sampling
from coa_core.xmas.pool import Pool

CostUnit = Literal["money", "GFLOP", "tokens"]


@dataclass(frozen=True)
class PricedChat:
    model: Chat
    cost_of: Callable[[Reply], float]

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        reply = await self.model.reply(messages, settings)
        return replace(reply, cost=self.cost_of(reply))


def unit_of(pool: Pool) -> CostUnit:
    """Returns the pool's cost unit: tokens if an endpoint has neither a size nor a price."""
    members = pool.members
    if all(_price(pool, name) for name in members):
        return "money"
    sized = (name in pool.sizes or isinstance(member, str) for name, member in members.items())
    return "GFLOP" if all(sized) else "tokens"


def cost_rule(pool: Pool, name: str) -> Callable[[Reply], float]:
    """Returns a reply's cost function. In FLOPs, an uncached token costs 2 per weight."""
    unit, price = unit_of(pool), _price(pool, name)
    if unit == "money" and price:
        return lambda reply: price.of(reply.prompt_tokens, reply.generated_tokens)
    if unit == "tokens":
        return lambda reply: reply.prompt_tokens + reply.generated_tokens
    billions = pool.sizes.get(name) or _billions(str(pool.members[name]))
    return lambda r: 2 * billions * (r.prompt_tokens - r.cached_tokens + r.generated_tokens)


def _price(pool: Pool, name: str) -> Price | None:
    member = pool.members[name]
    return pool.prices.get(name) or (member.price if isinstance(member, Endpoint) else None)


def _billions(model: str) -> float:
    from coa_core.models.shapes import shape_of

    return shape_of(checkpoint_named(model).source if model in OWN else model).weights / 1e9
