"""Tiny random models with a real tokenizer, and scripted stand-ins for models and tools."""

from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from coa_core.models.rendering import Renderer
from coa_core.types import Reply, Sample

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_MERGES = [("c", "a"), ("ca", "t"), ("a", "t"), (">", "Ċ"), ("<", "/")]  # Ċ is a newline


def tokenizer(template=CHATML, merges=_MERGES):
    """Bytes and five merges. Its pad token is its end token."""
    pieces = ["<|im_start|>", "<|im_end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    pieces += ["".join(merge) for merge in merges]
    pieces += [f"<unused{n}>" for n in range(len(_MERGES) - len(merges))]
    core = Tokenizer(models.BPE({piece: id_ for id_, piece in enumerate(pieces)}, merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(pieces[:2])
    made = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|im_end|>"
    )
    made.chat_template = template
    return made


@cache
def renderer():
    return Renderer(tokenizer())


def save_model(folder, architecture="llama", seed=0, width=32):
    """In bfloat16, as real models are published."""
    words = tokenizer()
    shape = {"vocab_size": len(words), "eos_token_id": 1, "bos_token_id": 0, "pad_token_id": 1}
    shape |= {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 4}
    shape |= {"max_position_embeddings": 2048, "initializer_range": 0.9 / width**0.5}
    if architecture != "gpt2":
        shape |= {"intermediate_size": 2 * width, "num_key_value_heads": 2, "head_dim": width // 4}
    if architecture == "smollm3":
        shape["no_rope_layer_interval"] = 2
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(architecture, **shape)
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def plain_model(source):
    """What transformers and PEFT make of a folder, with none of our code."""
    return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).eval()


def plain_logprobs(model, tokens, positions, temperature=1.0):
    logits = model(input_ids=torch.tensor([tokens], device=model.device)).logits[0]
    logprobs = (logits / temperature).log_softmax(-1)
    return logprobs[[p - 1 for p in positions], [tokens[p] for p in positions]]


class ScriptedPolicy:
    """Writes the given turns, each text or token ids; or what a function makes of its context."""

    def __init__(self, *turns):
        self.tokens, self.turns, self.contexts = renderer(), list(turns), []

    async def sample(self, tokens, settings):
        self.contexts.append(list(tokens))
        turn = self.turns[0]
        turn = turn(self.tokens.decode(tokens), settings) if callable(turn) else self.turns.pop(0)
        ids = (self.tokens.encode(turn) if isinstance(turn, str) else turn)[: settings.max_tokens]
        finish = self.tokens.finish(ids, settings.stop)
        finish = finish or ("length" if len(ids) == settings.max_tokens else "end")
        return Sample(ids, [-1.0] * len(ids), finish, 0)


class ScriptedChat:
    """Gives the replies in turn and then repeats the last; a function gets the last message."""

    def __init__(self, *replies):
        self.replies, self.requests, self.settings = list(replies), [], []

    async def reply(self, messages, settings):
        self.settings.append(settings)
        self.requests.append(messages[-1]["content"])
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return Reply(reply(self.requests[-1]) if callable(reply) else reply, 10, 2, False)


class FakeTool:
    description = "a tool"

    def __init__(self, tag, output):
        self.tag, self.output, self.inputs = tag, output, []

    async def __call__(self, text):
        self.inputs.append(text)
        return self.output(text) if callable(self.output) else self.output
