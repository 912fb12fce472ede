import json

import polars as pl
import pytest

from coa_core.data.files.questions import read_questions
from coa_core.data.files.sources import FileSource
from coa_core.distill.logs import read_trajectories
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
        ({"messages": LOG + LOG[1:2]}, "the user speaks 2 times"),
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
