"""The `plain` baseline: a model asked once, in an ordinary chat message, and graded as free text.

It needs no tags, so unlike `base` it cannot lose a right answer to our format.
"""

from dataclasses import dataclass, field

from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.episode import Session
from coa_core.rollouts.formats import first_message
from coa_core.rollouts.tags import USER, Block, escape
from coa_core.rollouts.toolbox import Toolbox
from coa_core.tools.search import NOTHING_FOUND, TAG
from coa_core.types import Chat, Kind, Message, Problem, derive_seed

# Exact match grades `text`, so a right answer inside a sentence would count as wrong. The grader
# reads what follows "Answer:", so words before it or on later lines do no harm.
REQUESTS: dict[Kind, str] = {
    "text": 'Question: {}\n\nReply in the form "Answer: ...", with only a few words.',
    "math": '{}\n\nThink step by step, and end with "The answer is" and your final answer.',
    "choice": '{}\n\nThink step by step, and end with "The answer is" and one option letter.',
    "code": "{}\n\nReply with the complete Python code in one code block.",
    "judged": "{}",
    "state": "{}",
    "sql": "{}\n\nReply with only the SQL query that answers this, in a ```sql code block.",
}
_WITHOUT_PASSAGES = {"math", "code", "sql"}  # as a kind or as a domain


@dataclass(frozen=True)
class PlainSolver:
    model: Chat
    tools: Toolbox
    max_tokens: int
    temperature: float
    seed: int
    system: str = ""
    environment: Toolbox = field(default_factory=lambda: Toolbox([]))  # for its user and reward

    async def __call__(self, problem: Problem) -> Attempt:
        session = Session(derive_seed(self.seed, "plain", problem.question))
        request = REQUESTS[problem.kind].format(problem.question)
        pieces = []
        if TAG in self.tools and not {problem.kind, problem.domain} & _WITHOUT_PASSAGES:
            passages = await self.tools.call(Block(TAG, problem.question))
            session.usage.tool_calls += 1
            if passages != NOTHING_FOUND:
                request = f"These passages may help:\n{passages}\n\n{request}"
                pieces.append((str(Block("observation", escape(passages))), False))
        messages = [Message(role="system", content=self.system)] if self.system else []
        async with self.environment.episode(problem.question, problem.setup, session.seed) as world:
            said: str | None = first_message(request, world.first_blocks)[0]
            while said is not None:
                messages.append(Message(role="user", content=said))
                limits = (self.max_tokens, self.temperature)
                reply = await session.ask(self.model, [*messages], session.usage.calls, *limits)
                messages.append(Message(role="assistant", content=reply.text))
                pieces.append((reply.text, True))
                if said := await world.user_turn(reply.text):
                    pieces.append((str(Block(USER, escape(said))), False))
            reward = await world.reward()
        transcript = "".join(text for text, _ in pieces)
        response, usage = reply.text if reply.text.strip() else None, session.usage
        return Attempt(
            response, reply.truncated, usage, transcript, pieces=pieces, state_reward=reward
        )
