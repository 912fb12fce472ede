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


CURRENT = ("llama", "qwen3", "qwen3_moe", "qwen3_5_text", "smollm3", "gemma3", "gemma4", "gpt_oss")
CURRENT += ("lfm2",)
IN_TREES = ("llama", "qwen2", "qwen3", "smollm3", "mistral", "phi3", "qwen3_moe", "mixtral")
IN_TREES += ("gemma2", "gemma3", "gemma4", "gpt_oss", "granite", "granitemoehybrid")
ARCHITECTURES = (*IN_TREES, "qwen3_5_text", "lfm2", "gpt2", "opt", "bloom", "cohere", "mamba")
_WINDOWED = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
_MULTIPLIERS = {"embedding_multiplier": 3.0, "residual_multiplier": 0.4, "logits_scaling": 2.0}
_MULTIPLIERS |= {"attention_multiplier": 0.2}
_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
# What makes each architecture's own parts appear in a model of two layers.
_PECULIAR = {
    "smollm3": {"no_rope_layer_interval": 2},
    "granite": _MULTIPLIERS,
    "granitemoehybrid": _MULTIPLIERS
    | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope", "mamba_n_heads": 4}
    | {"num_local_experts": 0, "shared_intermediate_size": 48},
    "qwen3_moe": _EXPERTS | {"moe_intermediate_size": 16},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        **{"linear_key_head_dim": 8, "linear_value_head_dim": 8},
        **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
    },
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_multiple_of": 8},
    "gemma2": _WINDOWED | {"attn_logit_softcapping": 0.1, "final_logit_softcapping": 3.0},
    "gemma3": _WINDOWED,
    "gemma4": _WINDOWED
    | {"num_hidden_layers": 4, "layer_types": _WINDOWED["layer_types"] * 2, "global_head_dim": 16}
    | {"num_kv_shared_layers": 2, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
    | {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 263}
    | {"final_logit_softcapping": 3.0},
    "gpt_oss": _WINDOWED | _EXPERTS,
    "mistral": {"sliding_window": 7},
    "mixtral": _EXPERTS,
    "phi3": {"original_max_position_embeddings": 2048},
    "cohere": {"logit_scale": 0.5},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 16},
}


def config_of(architecture, width=32, vocabulary=263, **changes):
    shape = {"vocab_size": vocabulary, "eos_token_id": 1, "bos_token_id": 0, "pad_token_id": 1}
    shape |= {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 4}
    shape |= {"max_position_embeddings": 2048, "initializer_range": 0.9 / width**0.5}
    if architecture not in ("gpt2", "opt", "bloom", "mamba", "rwkv"):
        shape |= {"intermediate_size": 2 * width, "num_key_value_heads": 2, "head_dim": width // 4}
    shape |= _PECULIAR.get(architecture, {}) | changes
    if architecture in ("gemma3", "gemma4"):  # as published, with a vision tower
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
        vision |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
        vision |= {"image_size": 256, "position_embedding_size": 16}
        shape = {"text_config": shape, "vision_config": vision}
    return transformers.AutoConfig.for_model(architecture, **shape)


def save_model(folder, architecture="llama", seed=0, width=32, **changes):
    """In bfloat16, as real models are published."""
    words = tokenizer()
    torch.manual_seed(seed)
    config = config_of(architecture, width, len(words), **changes)
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def plain_model(source):
    """What transformers and PEFT make of a folder, with none of our code.

    Only eager attention has every model's soft caps and sinks.
    """
    load = transformers.AutoModelForCausalLM.from_pretrained
    return load(source, dtype=torch.float32, attn_implementation="eager", use_kernels=False).eval()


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
