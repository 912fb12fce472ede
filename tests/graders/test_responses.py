import gzip
import json

import pytest

from coa_core.commands.tasks import grade_responses
from coa_core.system.errors import UserError

LINES = """\
{"index": 1, "response": "<answer>Zoë\u2028</answer>"}

{"index": 0, "response": 18, "model": "small"}
{"index": 0.0, "response": ""}
{"index": "2", "response": "It went up."}
"""


@pytest.fixture
def tasks(make_task):
    return [make_task("math", "18"), make_task("text", "Zoë"), make_task("judged", "It rose.")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_one_result_a_response_in_order(graders, tasks, tmp_path, encoding, newline):
    path = tmp_path / "responses.jsonl"
    path.write_text(LINES, encoding, newline=newline)
    *graded, ungraded = await grade_responses(tasks, path, graders)
    assert graded == [
        {"index": 1, "correct": True, "f1": 1.0},
        {"index": 0, "correct": True},
        {"index": 0, "correct": False, "reason": "no answer"},
    ]
    assert ungraded["correct"] is None
    assert "judge" in ungraded["reason"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"index": 0, "response": "1', "invalid JSON"),
        (b'{"response": "1"}', 'no "index"'),
        (b'{"index": 0, "output": "1"}', 'no "response"'),
        (b'{"index": 3, "response": "1"}', "from 0 to 2"),
        (b'{"index": -1, "response": "1"}', "from 0 to 2"),
        (b'{"index": 0.5, "response": "1"}', "whole number"),
        (b'{"index": true, "response": "1"}', "whole number"),
        (b'{"index": 0, "response": null}', "must be text"),
        (b'{"index": 0, "response": "\x81"}', "UTF-8"),
    ],
)
async def test_a_bad_line_is_named(graders, tasks, tmp_path, line, cause):
    path = tmp_path / "responses.jsonl"
    path.write_bytes(b'{"index": 0, "response": "1"}\n\n' + line)
    with pytest.raises(UserError, match=f"responses.jsonl, .*line 3.*{cause}"):
        await grade_responses(tasks, path, graders)


async def test_a_missing_or_empty_file_is_named(graders, tasks, tmp_path):
    path = tmp_path / "responses.jsonl"
    with pytest.raises(UserError, match="jsonl cannot be read"):
        await grade_responses(tasks, path, graders)
    path.touch()
    with pytest.raises(UserError, match="jsonl holds no responses"):
        await grade_responses(tasks, path, graders)


async def test_an_array_and_a_gzipped_file_read_like_lines(graders, tasks, tmp_path):
    array = json.dumps([{"index": 0, "response": "18"}, {"index": 1, "response": "Ada"}], indent=1)
    for content in (array.encode(), gzip.compress(array.encode())):
        (path := tmp_path / "responses").write_bytes(content)
        results = await grade_responses(tasks, path, graders)
        assert [result["correct"] for result in results] == [True, False]


async def test_what_coa_ask_prints_is_graded(graders, make_task, tmp_path):
    tasks = [make_task("math", str(n), question=f"{n} + 0?") for n in range(3)]
    asked = [
        {"id": "0", "question": "2 + 0?", "answer": "2", "transcript": "<answer>2</answer>"},
        {"id": "1", "question": "0 + 0?", "answer": None, "transcript": "<think>0"},
        {"id": "2", "question": "1 + 0?", "answer": None, "error": "The server is down."},
    ]
    (path := tmp_path / "asked.jsonl").write_text("\n".join(map(json.dumps, asked)))
    assert await grade_responses(tasks, path, graders) == [
        {"index": 2, "correct": True},
        {"index": 0, "correct": False, "reason": "no answer"},
        {"index": 1, "correct": None, "reason": "The server is down."},
    ]
    with pytest.raises(UserError, match=r"row 1.*no task '0' with this question"):
        await grade_responses(tasks[:2], path, graders)
