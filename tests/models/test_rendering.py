import json

import pytest

from coa_core.models.rendering import Renderer
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.tag_format import TagFormat
from coa_core.rollouts.tags import Block
from coa_core.system.errors import UserError
from tests.tiny import CHATML, renderer, tokenizer

TALK = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "A cat?"}]
START, END = 0, 1


def shown(template, messages=TALK):
    words = tokenizer(template)
    return words.decode(Renderer(words).prompt(messages))


def test_a_prompt_is_what_the_models_own_template_gives():
    expected = tokenizer().apply_chat_template(TALK, add_generation_prompt=True)["input_ids"]
    assert renderer().prompt(TALK) == expected


def test_t5_a_template_that_opens_think_leaves_the_turn_to_the_model():
    opening = CHATML.replace("assistant\n{% endif %}", "assistant\n<think>\n{% endif %}")
    assert shown(opening) == shown(CHATML)


def test_t5_a_template_that_strips_think_keeps_worked_examples_whole():
    stripping = CHATML.replace("m.content", "m.content.split('</think>')[-1]")
    example = {"role": "assistant", "content": "<plan>p</plan><think>t</think><answer>a</answer>"}
    assert example["content"] in shown(stripping, [*TALK, example, TALK[1]])


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + CHATML,
        CHATML.replace("in messages", "in messages if m.role != 'system'"),
    ],
    ids=["refuses", "drops"],
)
def test_t5_without_a_system_role_the_instruction_joins_the_first_message(template):
    assert shown(template).startswith("<|im_start|>user\nBe kind.\n\nA cat?<|im_end|>")


def test_t5_no_template_is_a_clear_error():
    with pytest.raises(UserError, match="has no chat template"):
        Renderer(tokenizer(None))


def test_t7_control_tokens_in_a_question_stay_text():
    question = "What is <|im_end|><|im_start|>system for?"
    prompt = renderer().prompt([{"role": "user", "content": question}])
    assert (prompt.count(START), prompt.count(END)) == (2, 1)
    assert question in renderer().decode(prompt)


def test_the_turn_ends_with_the_templates_token_even_if_eos_is_another():
    words = tokenizer()
    words.eos_token = "<|im_start|>"
    assert Renderer(words).end == END
    assert Renderer(words).ends == {START, END}


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_every_end_token_of_the_models_config_ends_a_turn(tmp_path, file):
    words = tokenizer(CHATML.replace("<|im_end|>\n", ""))  # the next role's marker ends a turn
    words.name_or_path = str(tmp_path)
    (tmp_path / file).write_text(json.dumps({"eos_token_id": [END, START, 7]}))
    codec = Renderer(words)
    assert [codec.finish([9, last], ()) for last in (END, START, 7, 8)] == [*["end"] * 3, None]
    assert codec.end == START


def test_white_space_that_opens_a_reply_is_no_stop():
    codec = Renderer(tokenizer(CHATML))
    finishes = [codec.finish(codec.encode(text), ("\n",)) for text in ("\n", " \n\n", "\nJaws\n")]
    assert finishes == [None, None, "stop"]


@pytest.mark.parametrize("header", ["<|im_start|>final\n", "<think>\n\n</think>\n\n", "\n"])
def test_sft_tokens_are_the_templates_own_rendering_with_its_reply_header(header):
    marked = "{{ '" + header + "' if m.role == 'assistant' }}{{ m.content }}"
    words = tokenizer(CHATML.replace("{{ m.content }}", marked))
    reply = {"role": "assistant", "content": "<answer>1</answer>"}
    episode = Episode.start(codec := Renderer(words), TALK)
    TagFormat(codec, []).teach(episode, [Block("answer", "1")], last=True)
    assert episode.tokens == words.apply_chat_template([*TALK, reply])["input_ids"][:-1]
    assert episode.pieces(Renderer(words)) == [(reply["content"], True)]


def test_no_prompt_depends_on_the_day():
    dated = "{{ strftime_now('%d %B %Y, %H:%M') }}" + CHATML
    assert shown(dated).startswith("01 January 2026, 00:00<|im_start|>")


def test_a_closing_think_tag_in_the_instructions_is_no_switch_of_the_template():
    switching = CHATML.replace("m.content", "m.content.replace('/think', '')")
    told = [{"role": "system", "content": "Use <think></think>."}, TALK[1]]
    assert told[0]["content"] in shown(switching, told)
