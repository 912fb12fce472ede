import json

import polars as pl
import pytest

from coa_core.data.files.responses import read_questions
from coa_core.data.files.sources import FileSource
from coa_core.data.trajectories import imported_row
from coa_core.distill.chat_lines import chat_line
from coa_core.distill.logs import read_logs, read_trajectories
from coa_core.rollouts.tags import USER
from coa_core.system.errors import UserError

AFM = {
    "instruction": "Use tags, and end with <answer></answer>.\nQuestion: Who wrote Rin?",
    "input": "",
    "output": "<think>t</think>\n<plan>p</plan>\n<wiki_search> Rin </wiki_search>\n"
    "<observation>By <b>Ola</b></observation>\n<answer>Ola</answer>",
}


def call(id_, name, **arguments):
    return {
        "id": id_,
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }


LOG = [
    {"role": "system", "content": "Be good."},
    {"role": "user", "content": [{"type": "text", "text": "Who?"}]},
    {
        "role": "assistant",
        "content": "I will look.",
        "tool_calls": [call("a", "lookUp", query="Rin"), call("b", "python", code="print(1)")],
    },
    {"role": "tool", "tool_call_id": "b", "content": "1"},
    {"role": "tool", "tool_call_id": "a", "content": "By Ola"},
    {"role": "assistant", "content": None, "tool_calls": [call("a", "convert", x=1, to="m")]},
    {"role": "tool", "tool_call_id": "a", "content": "2"},
    {"role": "assistant", "content": "Ola"},
]


def read(tmp_path, rows, **settings):
    (path := tmp_path / "logs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return list(read_trajectories(FileSource(path=path, use="trajectories", **settings)))


@pytest.mark.parametrize(
    "row", [AFM, AFM | {"instruction": "Use tags.", "input": "Who wrote Rin?"}]
)
def test_afm_rows(tmp_path, row):
    ((problem, blocks),) = read(tmp_path, [row])
    assert (problem.question, problem.domain) == ("Who wrote Rin?", "lookup")
    assert blocks[2:] == [
        ("wiki_search", "Rin"),
        ("observation", "By <b>Ola</b>"),
        ("answer", "Ola"),
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_afm_rows_in_a_table(tmp_path, suffix):
    getattr(pl.DataFrame([AFM]), f"write_{suffix}")(path := tmp_path / f"rows.{suffix}")
    assert list(read_trajectories(FileSource(path=path, use="trajectories"))) == read(
        tmp_path, [AFM]
    )


def test_a_message_log_pairs_calls_with_their_results_under_our_tags(tmp_path):
    names = {"lookUp": "wiki_search", "python": "code"}
    ((problem, blocks),) = read(tmp_path, [{"messages": LOG}], tools=names)
    assert problem.question == "Who?"
    assert blocks == [
        ("think", "I will look."),
        *[("wiki_search", "Rin"), ("observation", "By Ola")],
        *[("code", "```py\nprint(1)\n```"), ("observation", "1")],
        *[("convert", '{"x": 1, "to": "m"}'), ("observation", "2")],
        ("answer", "Ola"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": LOG[:4]}, "the call of lookup has no result"),
        ({"messages": LOG[:3] + LOG[3:4] + LOG[5:]}, "the call of lookup has no result"),
        ({"messages": LOG[:2] + LOG[3:]}, "a tool result follows no call"),
        ({"messages": [*LOG, {"role": "critic", "content": "x"}]}, "unknown role 'critic'"),
        ({"messages": [LOG[1], {"role": "assistant", "content": "<tool_call>{x"}]}, "no JSON"),
        ({"messages": LOG[2:]}, "there is no question"),
        ({"messages": "hello"}, "must be a list"),
        (AFM | {"output": "Ola"}, "no tagged block"),
        (AFM | {"output": "<plan>p</plan><observation>o</observation>"}, "follows <plan>"),
        ({"question": "q"}, "needs `messages`, or"),
    ],
)
def test_a_broken_row_is_named_or_skipped(tmp_path, row, message):
    with pytest.raises(UserError, match=f"row 2 .*{message}"):
        read(tmp_path, [AFM, row])
    assert len(read(tmp_path, [AFM, row], skip_broken=True)) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "Who, then?\r\n\r\nWhy?\r\n"),
        ("q.csv", 'question\n"Who, then?"\nWhy?\n'),
        ("q.jsonl", '{"question": "Who, then?", "answer": "a"}\n{"question": "Why?"}\n'),
    ],
)
def test_questions_need_no_answers(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [each.question for each in read_questions(tmp_path / name)] == ["Who, then?", "Why?"]


ASKED, LOOKUP = {"role": "user", "content": "Who?"}, '{"name": "find", "arguments": {"q": "Rin"}}'
SAID = {"role": "assistant", "content": "Ola"}


def parts(role, *typed):
    return {"role": role, "content": [{"type": kind, "value": value} for kind, value in typed]}


LAYOUTS = {
    "swift": [{"role": "tool_call", "content": LOOKUP}, {"role": "tool_response", "content": "By"}],
    "hermes": [
        {"role": "assistant", "content": f"<tool_call>\n{LOOKUP}\n</tool_call>"},
        {"role": "user", "content": "<tool_response>\nBy\n</tool_response>"},
    ],
    "llama": [{"role": "assistant", "content": LOOKUP}, {"role": "ipython", "content": "By"}],
    "responses": [
        {
            "type": "function_call",
            "id": "f",
            "call_id": "c",
            "name": "find",
            "arguments": '{"q": "Rin"}',
        },
        {"type": "function_call_output", "call_id": "c", "output": "By"},
    ],
    "sharegpt": [
        {"from": "function_call", "value": LOOKUP},
        {"from": "observation", "value": "By"},
    ],
    "typed parts": [parts("assistant", ("tool_call", LOOKUP)), parts("tool", ("text", "By"))],
    "anthropic": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {"q": "Rin"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "By"}]},
    ],
    "atif": [
        {
            "source": "agent",
            "tool_calls": [
                {"tool_call_id": "c", "function_name": "find", "arguments": {"q": "Rin"}}
            ],
            "observation": {"results": [{"source_call_id": "c", "content": "By"}]},
        }
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_layout_loses_its_tool_call(tmp_path, layout):
    field = {"sharegpt": "conversations", "atif": "steps"}.get(layout, "messages")
    ((_, blocks),) = read(
        tmp_path, [{field: [ASKED, *LAYOUTS[layout], SAID]}], tools={"find": "wiki_search"}
    )
    assert blocks == [("wiki_search", "Rin"), ("observation", "By"), ("answer", "Ola")]


def test_parquet_adds_no_key_to_nested_arguments_and_numbers_stay_numbers(tmp_path):
    given = [{"to": "Korby", "when": {"day": "Mon"}, "n": 2}, {"when": {"beds": 1}, "x": 0.5}]
    calls = [
        {"role": "assistant", "tool_calls": [{"function": {"name": "go", "arguments": a}}]}
        for a in given
    ]
    rows = [{"messages": [ASKED, each, {"role": "tool", "content": "ok"}, SAID]} for each in calls]
    pl.DataFrame(rows).write_parquet(path := tmp_path / "logs.parquet")
    for found in (
        read_trajectories(FileSource(path=path, use="trajectories")),
        read(tmp_path, rows),
    ):
        assert [json.loads(blocks[0].text) for _, blocks in found] == given


@pytest.mark.parametrize("fmt", ["tags", "native"])
def test_a_log_with_several_user_turns_and_its_prompt_comes_back_from_kept_jsonl(tmp_path, fmt):
    def imported(row):
        (path := tmp_path / "logs.jsonl").write_text(row)
        (log,) = read_logs(FileSource(path=path, use="trajectories"))
        return log

    later = [{"role": "user", "content": "Sure?"}, SAID, {"role": "user", "content": "Thanks."}]
    log = imported(json.dumps({"messages": LOG + later}))
    assert (log.system, log.blocks[-3:]) == (
        "Be good.",
        [("answer", "Ola"), (USER, "Sure?"), ("answer", "Ola")],
    )
    line = chat_line(imported_row(*log) | {"weight": 1}, fmt, "Ours.")
    assert imported(line)[:3] == log[:3]
    roles = [message["role"] for message in json.loads(line)["messages"]]
    assert (roles.count("tool"), roles.count("user")) == ((3, 2) if fmt == "native" else (0, 1))
