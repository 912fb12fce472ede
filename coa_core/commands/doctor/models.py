"""Checks of the models: faults that would train on the wrong tokens, and one run of the teacher."""

import secrets
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from transformers import GenerationConfig

from coa_core.commands.needs import CheckWarning, Needs
from coa_core.commands.terminal import one_line
from coa_core.data.tables import StoredTasks
from coa_core.distill.teacher.solver import Teacher, named
from coa_core.models.folders import adapter_config, base_of
from coa_core.models.host import Host
from coa_core.models.loading import dtype_of, load_tokenizer
from coa_core.models.rendering import Renderer
from coa_core.models.settings import INT8, BackendName
from coa_core.models.shapes import shape_of
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.formats import replay
from coa_core.rollouts.native_format import NativeFormat
from coa_core.rollouts.native_template import native_template
from coa_core.rollouts.tag_format import TagFormat, agent_messages
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, Block
from coa_core.rollouts.toolbox import Toolbox, ToolSpec
from coa_core.runtime import paths
from coa_core.runtime.resources import open_runtime
from coa_core.system.errors import UserError
from coa_core.tools.search import TAG, LocalSearch, build_index
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.learner.settings import LearnerSettings
from coa_core.types import Passage, Problem, Sampling

_QUESTION, _SPECS = "What is 6 times 7?", [ToolSpec.of_text("code")]
_MESSAGES = agent_messages(_QUESTION, _SPECS)
_BLOCKS = [Block("code", "print(6 * 7)"), Block("observation", "42"), Block("answer", "42")]
_MEND = "Mend chat_template.jinja in a copy of the model's folder, or use another model."
_SMALL = 1e9  # weights. A larger model is loaded only if it will be trained.
# Before `prepare` has run, there is neither a task nor an index.
_PROBLEM = Problem("doctor", "Who founded Tessel Mills?", "text", "lookup")
_PASSAGES = (
    Passage("Tessel Mills", "Tessel Mills is a paper company that was founded by Odra Venn."),
    Passage("Odra Venn", "Odra Venn is an engineer who was born in Harlby."),
)
_ADVICE = (
    "See its runs with `coa try`. A reasoning model needs `thinking_tokens`, and a very small "
    "one needs `teacher.style: completion`."
)


@cache
def _codec(source: str) -> Renderer:
    return Renderer(load_tokenizer(base_of(source)))


async def template(source: str) -> str:
    codec = _codec(source)
    prompt = codec.prompt(_MESSAGES)
    if not all(message["content"] in codec.decode(prompt) for message in _MESSAGES):
        raise UserError(f"The chat template of {source} drops or alters messages. {_MEND}")
    return f"keeps the system prompt and the question, in {len(prompt)} tokens"


async def stop_tokens(source: str) -> str:
    codec, usual = _codec(source), None
    if codec.end is None:
        raise UserError(f"{source} has no token that ends a turn. Set its tokenizer's eos_token.")
    if codec.finish(codec.encode(str(_BLOCKS[0])), ["</code>"]) != "stop":
        raise UserError(f"The tokenizer of {source} cannot write </code>. Use another model.")
    with suppress(OSError):
        usual = GenerationConfig.from_pretrained(base_of(source)).eos_token_id
    name = load_tokenizer(base_of(source)).convert_ids_to_tokens(codec.end)
    if usual is not None and codec.end not in (usual if isinstance(usual, list) else [usual]):
        raise CheckWarning(
            f"a turn ends with {name}, which other programs will not stop at. Add {codec.end} to "
            "eos_token_id in its generation_config.json."
        )
    return f"a turn ends with {name}, and a tool call at its closing tag"


async def loss_mask(source: str) -> str:
    codec = _codec(source)
    episode = replay(TagFormat(codec, _SPECS), _QUESTION, _BLOCKS)
    pieces = [(text.strip(), own) for text, own in episode.pieces(codec)]
    if pieces != [(str(block), block.tag != "observation") for block in _BLOCKS]:
        raise UserError(
            f"The tokenizer of {source} does not give tagged text back. Use another model."
        )
    lines = [f"{'trained' if own else 'masked '}  {text}" for text, own in pieces]
    return (
        "\n".join(
            ["on one example", f"masked   ({episode.prompt_length} tokens of prompt)", *lines]
        )
        + " (and the end token)"
    )


async def tool_calls(source: str) -> str:
    codec = _codec(source)
    template = native_template(codec, thinking=True)
    pieces = replay(NativeFormat(template, _SPECS), _QUESTION, _BLOCKS).pieces(codec)
    lines = [f"{'trained' if own else 'masked '}  {' '.join(text.split())}" for text, own in pieces]
    whose = "with our additions to its template" if template.prelude else "by its own template"
    return "\n".join([f"spelt for vLLM's {template.parser} parser, {whose}", *lines])


async def agreement(needs: Needs, source: str) -> str:
    if source.endswith(INT8):
        return "not checked, since a model in int8 is rounded on purpose, and never trained"
    if source not in needs.trained and shape_of(source).weights > _SMALL:
        return "not checked, since this large model is never trained"
    shared, rl = needs.params["rl"], needs.own("rl")
    backend: BackendName = rl.backend if source in needs.trained else "torch"
    settings = replace(needs.trained.get(source, LearnerSettings(1e-5)), processes=1, nodes=1)
    small = replace(shared.sampler, cache_tokens=shared.sampler.context_tokens)
    async with Host(backend, shared.hardware, small) as host:
        policy = await host.open(source)
        episode = Episode.start(policy.tokens, _MESSAGES)
        await episode.generate(policy, Sampling(12, rl.temperature))
    # Scoring needs no gradient, so an adapter's memory is enough to check full weights too.
    settings = replace(settings, lora_rank=(adapter_config(source) or {"r": 1})["r"])
    learner = Learner.load(source, settings, shared.hardware, 0)
    (learnt,) = learner.logprobs([TokenRow(episode.tokens, episode.written)], rl.temperature)
    gap = max(abs(a - b) for a, b in zip(learnt, episode.logprobs, strict=True))
    found = f"their log-probabilities differ by up to {gap:.1e} on {len(learnt)} tokens"
    exact = dtype_of(shared.hardware) == torch.float32 and shared.hardware.dtype != "mixed"
    if gap > (1e-2 if exact else 0.5):
        raise UserError(
            f"{found}. Give both the same weights and dtype, or set rl.backend to torch."
        )
    return found


async def teacher_run(needs: Needs) -> str:
    params, prepared = needs.params["generate"], _prepared_problem()
    if ((tools := params.tools).environment or tools.sql) and not prepared:
        return "not run, since it needs one of your tasks. Run `dvc repro prepare` first"
    teacher_params = named(params.teacher)
    async with open_runtime(params, params.generate.backend) as runtime:
        with tempfile.TemporaryDirectory() as index:
            if not prepared and tools.wiki and TAG not in runtime.tools:
                build_index(_PASSAGES, Path(index))
                search = LocalSearch(Path(index), tools.top_k)
                runtime.tools = Toolbox([search, *runtime.tools], tools.max_observation_chars)
            # With a new seed no reply comes from the cache.
            teacher = await Teacher.open(
                teacher_params, runtime, secrets.randbits(31), params.agent.system
            )
            return _finding(await teacher(prepared or _PROBLEM), bool(runtime.tools.tags))


def _prepared_problem() -> Problem | None:
    """Returns a prepared problem, preferring one that needs a search, or None."""
    tasks = StoredTasks(paths.split("sft")) if paths.split("sft").exists() else ()
    lookup = next((task for task in tasks if task.kind not in ("math", "code")), None)
    task = lookup or next(iter(tasks), None)
    return task.problem if task else None


def _finding(attempt: Attempt, has_tools: bool) -> str:
    """Describes the teacher's run. It is not graded: a wrong answer is no set-up fault."""
    calls = [block for block in attempt.blocks if block.tag not in (*ROLE_TAGS, *SUPPLIED)]
    silent = sorted({"searcher", "browser", "operator"} & set(attempt.fallbacks))
    if empty := [call.tag for call in calls if not call.text.strip()] or silent:
        raise UserError(f"it wrote an empty query ({empty[0]}). {_ADVICE}")
    if attempt.fallbacks:
        roles = ", ".join(dict.fromkeys(attempt.fallbacks))
        raise CheckWarning(f"it gave empty or unreadable replies as {roles}. {_ADVICE}")
    if attempt.truncated:
        raise CheckWarning(
            "a reply was cut off. Raise teacher.max_tokens, and look with `coa try`."
        )
    if attempt.response is None:
        raise CheckWarning(f"it gave no answer. {_ADVICE}")
    if has_tools and not calls:
        raise CheckWarning(
            "it answered without calling a tool. See more of its runs with `coa try`."
        )
    shown = "".join(f"\n{call.tag}: {one_line(call.text, 80)}" for call in calls)
    return (
        f"it answered after {attempt.usage.calls} calls and {attempt.usage.tokens:,} tokens{shown}"
    )
