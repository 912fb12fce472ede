"""Logs teach what they show: from a file to a line of `kept.jsonl`, and to trained tokens."""

import json
import subprocess
import sys

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coa_core.data.files.sources import FileSource
from coa_core.data.logs.holdout import HeldOut, import_logs
from coa_core.data.logs.runs import read_logs
from coa_core.distill.filters import FilterSettings, apply_filters, trimmed
from coa_core.distill.imported import chat_line, imported_runs
from coa_core.graders.decision import grade_decision
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.conversation import Conversation, run_problem
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox, ToolSpec, specs_of
from coa_core.runtime import paths
from coa_core.system.errors import UserError
from tests.servers import Response, serve
from tests.tiny import ScriptedPolicy

SEARCH, CODE = ToolSpec.of_text("wiki_search"), ToolSpec.of_text("code")
ASKED, SAID = {"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ola"}
AFM = {
    "instruction": "Use tags, and end with <answer></answer>.\nQuestion: Who wrote Rin?",
    "input": "",
    "output": "<think>t</think>\n<plan>p</plan>\n<wiki_search> Rin </wiki_search>\n"
    "<observation>By <b>Ola</b></observation>\n<answer>Ola</answer>",
}


def call(id_, name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": text}}


def calling(*calls, content=None, **more):
    return {"role": "assistant", "content": content, "tool_calls": list(calls), **more}


def result(id_, content):
    return {"role": "tool", "tool_call_id": id_, "content": content}


def tool(name):
    schema = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}
    return {"type": "function", "function": {"name": name, "description": "", "parameters": schema}}


FIND = [ASKED, calling(call("c", "find", {"q": "Rin"})), result("c", "By"), SAID]
LOG = [
    {"role": "system", "content": "Be good."},
    {"role": "user", "content": [{"type": "text", "text": "Who?"}]},
    calling(
        call("a", "lookUp", {"q": "Rin"}),
        call("b", "python", {"c": "print(1)"}),
        content="A moment.",
    ),
    result("b", "1"),
    result("a", "By Ola"),
    calling(call("a", "convert", {"x": 1, "to": "m"})),
    result("a", "2"),
    SAID,
]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths.table("prepare", "imported").parent.mkdir(parents=True)


def source(rows, **options):
    with open("logs.jsonl", "w") as file:  # noqa: PTH123
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return FileSource(**{"path": "logs.jsonl", "use": "trajectories"} | options)


def prepared(own):
    sizes = {"test": 500, "dev": 500}
    return import_logs({"logs": own}, [], HeldOut(), sizes, paths.table("prepare", "imported"))


def filtered(rows, ours=(), **options):
    prepared(source(rows, **options))
    return apply_filters(
        trimmed(pl.concat(imported_runs(ours, ""))), FilterSettings(), 0
    ).to_dicts()


def kept(rows, ours=(), fmt="native", **options):
    found = filtered(rows, ours, **options)
    return [json.loads(chat_line(row, fmt, "")) for row in found if not row["reason"]]


def without_ids(messages):
    calls = (each["function"] for m in messages for each in m.get("tool_calls", ()))
    said = [(each["role"], each["content"]) for each in messages]
    return said, [(each["name"], json.loads(each["arguments"])) for each in calls]


NAMES = st.sampled_from(["getOrder", "load-crates", "think", "answer", "code", "a.b"])
TEXT = st.text('ab é\n<>{"', min_size=1, max_size=6).map(lambda text: f"x{text}")
VALUES = st.recursive(st.none() | st.integers() | st.booleans() | TEXT, st.lists, max_leaves=3)


@st.composite
def conversations(draw):
    messages = [{"role": "system", "content": draw(TEXT)}] * draw(st.booleans())
    for turn in range(draw(st.integers(1, 3))):
        if not messages or messages[-1]["role"] != "tool" or draw(st.booleans()):
            messages.append({"role": "user", "content": draw(TEXT)})
        arguments = st.dictionaries(st.sampled_from("qrs"), VALUES)
        calls = [
            call(f"id{turn}{n}", draw(NAMES), draw(arguments))
            for n in range(draw(st.integers(0, 3)))
        ]
        reply = {"role": "assistant", "content": draw(TEXT | st.none() if calls else TEXT)}
        reply |= {"reasoning_content": draw(TEXT)} if draw(st.booleans()) else {}
        messages += [reply | ({"tool_calls": calls} if calls else {})]
        messages += [result(each["id"], draw(TEXT)) for each in draw(st.permutations(calls))]
    end = len(messages) - draw(st.integers(0, len(calls)))
    tools = [
        tool(name) for name in ("getOrder", "load-crates", "think", "answer", "code", "a.b", "idle")
    ]
    return {"messages": messages[:end], "tools": tools}


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(conversations())
def test_a_standard_conversation_comes_out_of_kept_jsonl_as_it_went_in(row):
    (line,) = kept([row], [SEARCH, CODE])
    assert {key: line[key] for key in row} == row


@pytest.mark.parametrize(
    "row", [AFM, AFM | {"instruction": "Use tags.", "input": "Who wrote Rin?"}]
)
def test_afm_rows(row):
    (run,) = read_logs(source([row]))
    assert (run.problem.question, run.problem.domain) == ("Who wrote Rin?", "lookup")
    assert run.blocks[2:] == [
        ("wiki_search", "Rin"),
        ("observation", "By <b>Ola</b>"),
        ("answer", "Ola"),
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_afm_rows_in_a_table(suffix):
    getattr(pl.DataFrame([AFM]), f"write_{suffix}")(path := f"rows.{suffix}")
    assert list(read_logs(FileSource(path=path, use="trajectories"))) == list(
        read_logs(source([AFM]))
    )


def test_in_tags_each_call_has_its_result_and_a_mapped_one_is_the_workspaces():
    names = {"lookUp": "wiki_search", "python": "code"}
    (row,) = filtered([{"messages": LOG}], [SEARCH, CODE], tools=names)
    assert [tuple(block.values()) for block in row["blocks"]] == [
        ("think", "A moment."),
        *[("wiki_search", "Rin"), ("observation", "By Ola")],
        *[("code", "```py\nprint(1)\n```"), ("observation", "1")],
        *[("convert", '{"x": 1, "to": "m"}'), ("observation", "2")],
        ("answer", "Ola"),
    ]
    again = filtered(kept([{"messages": LOG}], [SEARCH, CODE], "tags", tools=names), [SEARCH, CODE])
    assert [again[0][key] for key in ("blocks", "system")] == [row["blocks"], "Be good."]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": LOG[:4] + LOG[5:]}, "the call of 'lookUp' has no result"),
        ({"messages": LOG[:2] + LOG[3:]}, "a tool result follows no call"),
        ({"messages": [*LOG, {"role": "critic", "content": "x"}]}, "unknown role 'critic'"),
        ({"messages": [ASKED, {"role": "assistant", "content": "<tool_call>{x"}]}, "no JSON"),
        ({"messages": [ASKED, calling(call("c", "find", '{"q": "R'))]}, "`arguments`"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}, SAID]}, "only text"),
        ({"messages": LOG[2:]}, "there is no question"),
        ({"messages": FIND, "reward": "so-so"}, "is no number"),
        ({"messages": "hello"}, "must be a list"),
        (AFM | {"output": "Ola"}, "no tagged block"),
        (AFM | {"output": "<plan>p</plan><observation>o</observation>"}, "follows <plan>"),
        ({"question": "q"}, "needs `messages`, or"),
    ],
)
def test_a_broken_row_is_named_or_skipped(row, message):
    with pytest.raises(UserError, match=f"row 2 .*{message}"):
        list(read_logs(source([AFM, row])))
    assert len(list(read_logs(source([AFM, row], skip_broken=True)))) == 1


def parts(role, *typed):
    return {"role": role, "content": [{"type": kind, "value": value} for kind, value in typed]}


LOOKUP = '{"name": "find", "arguments": {"q": "Rin"}}'
OTEL = [
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", **json.loads(LOOKUP)}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "By"}]},
]
ANTHROPIC = [
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {"q": "Rin"}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "By"}]},
]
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
    "anthropic": ANTHROPIC,
    "opentelemetry": OTEL,
    "encoded twice": [calling(call("c", "find", json.dumps('{"q": "Rin"}'))), result("c", "By")],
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
def test_no_layout_loses_its_tool_call(layout):
    field = {"sharegpt": "conversations", "atif": "steps"}.get(layout, "messages")
    (line,) = kept([{field: [ASKED, *LAYOUTS[layout], SAID]}])
    assert without_ids(line["messages"]) == without_ids(FIND)


def test_anthropics_system_blocks_schemas_and_nulls_stay_and_blank_arguments_are_none():
    use = {"type": "tool_use", "id": "c", "name": "find", "input": {"q": "Rin", "car": None}}
    row = {
        "system": [{"type": "text", "text": "Be good.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "find", "input_schema": tool("find")["function"]["parameters"]}],
        "messages": [
            ASKED,
            {"role": "assistant", "content": [use]},
            ANTHROPIC[1],
            calling(call("d", "find", "")),
        ],
    }
    (line,) = kept([row])
    assert (line["messages"][0]["content"], line["tools"]) == ("Be good.", [tool("find")])
    assert without_ids(line["messages"])[1] == [("find", use["input"]), ("find", {})]


def test_parquet_adds_no_key_to_nested_arguments():
    given = [{"to": "Korby", "when": {"day": "Mon"}, "n": 2}, {"when": {"beds": 1}, "x": 0.5}]
    calls = [[{"function": {"name": "go", "arguments": each}}] for each in given]
    rows = [{"messages": [ASKED, {"role": "assistant", "tool_calls": each}]} for each in calls]
    pl.DataFrame(rows).write_parquet("logs.parquet")
    runs = read_logs(FileSource(path="logs.parquet", use="trajectories"))
    assert [without_ids(run.conversation.messages)[1][0][1] for run in runs] == given


def api_calls(messages):
    return [
        (messages[:at], each) for at, each in enumerate(messages) if each["role"] == "assistant"
    ]


def otel_attributes(sent, got):
    fields = {"input.messages": sent, "output.messages": [got], "tool.definitions": [tool("find")]}
    return {f"gen_ai.{key}": json.dumps(value) for key, value in fields.items()}


def otlp(spans):
    listed = [[{"key": k, "value": {"stringValue": v}} for k, v in each.items()] for each in spans]
    inner = [{"traceId": "t", "spanId": "s", "attributes": each} for each in listed]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": inner}]}]}]


def request(sent):
    return {"model": "big", "messages": sent, "tools": [tool("find")]}


CALLS, IN_PARTS = api_calls(FIND), api_calls([ASKED, *OTEL, SAID])
GENERATIONS = [
    {"type": "GENERATION", "traceId": "t", "input": json.dumps(request(s)), "output": json.dumps(g)}
    for s, g in CALLS
]
EXPORTS = {
    "a row a call": [request([*sent, got]) for sent, got in CALLS],
    "requests": [
        {"request": request(sent), "response": {"choices": [{"message": got}]}}
        for sent, got in CALLS
    ][::-1],
    "a failed request": [
        {"request": request([ASKED]), "response": {"error": {"message": "busy"}}},
        {"request": request(FIND[:3]), "response": SAID},
    ],
    "anthropic": [
        {"request": request(sent), "response": got}
        for sent, got in api_calls([ASKED, *ANTHROPIC, SAID])
    ],
    "spans": [{"name": "chat", "attributes": otel_attributes(*each)} for each in IN_PARTS],
    "otlp": otlp([*(otel_attributes(*each) for each in IN_PARTS), {"http.method": "GET"}]),
    "langfuse": [*GENERATIONS, {"type": "SPAN", "input": "Rin", "output": "By"}],
    "langfuse trace": [{"trace": {"id": "t"}, "observations": GENERATIONS, "scores": []}],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_the_calls_of_an_export_are_joined_into_their_conversation(export):
    (line,) = kept(EXPORTS[export])
    assert (without_ids(line["messages"]), line["tools"]) == (without_ids(FIND), [tool("find")])


def test_a_score_in_a_later_row_rates_its_trace():
    assert not kept([*GENERATIONS, {"traceId": "t", "name": "helpful", "value": 0}])


@pytest.mark.slow
def test_traces_that_mlflow_itself_exports_are_read_with_their_feedback(tmp_path):
    script = f"""
import sys, mlflow, openai
mlflow.set_tracking_uri("sqlite:///mlflow.db"), mlflow.openai.autolog()
client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
for good in (True, False):
    with mlflow.start_span("agent") as span:
        for sent, _ in {CALLS!r}:
            client.chat.completions.create(model="big", messages=sent, tools=[{tool("find")!r}])
    mlflow.flush_trace_async_logging()
    mlflow.log_feedback(trace_id=span.trace_id, name="solved", value=good)
    print(mlflow.get_trace(span.trace_id).to_json())
"""
    replies = [Response({"choices": [{"index": 0, "message": got}]}) for _, got in CALLS * 2]
    with serve(*replies) as server:
        done = subprocess.run(
            [sys.executable, "-c", script, server.url], capture_output=True, text=True
        )
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert [row["reason"] for row in filtered(rows)] == [None, "low reward"], done.stderr
    assert without_ids(kept(rows)[0]["messages"]) == without_ids(FIND)


@pytest.mark.parametrize(
    ("field", "values", "options", "good"),
    [
        ("reward", [0.0, 1.0, None], {}, ["1", "2"]),
        ("success", [False, "pass"], {}, ["1"]),
        ("rating", [1, 3, 4, 5], {}, ["2", "3"]),
        ("score", [0.5, 0.2], {"min_reward": 0.5}, ["0"]),
        ("judged", [{"ok": 0}, {"ok": 1}], {"reward": "judged.ok"}, ["1"]),
    ],
)
def test_only_good_runs_are_kept_and_the_rest_are_counted(field, values, options, good, caplog):
    lines = kept([{"messages": FIND, field: value} for value in values], **options)
    assert [line["id"].removeprefix("logs/") for line in lines] == good
    assert f"{len(values) - len(good)} have a reward under" in caplog.text


def trained_text(messages, fmt):
    (row,) = filtered([{"messages": messages}])
    codec = ScriptedPolicy().tokens
    own = Conversation.of(row["conversation"])
    episode, _ = own.episode(codec, specs_of(row), AgentSettings(format=fmt))
    return codec.decode([episode.tokens[at] for at in episode.written]), codec.decode(
        episode.tokens
    )


@pytest.mark.parametrize("fmt", ["tags", "native"])
@pytest.mark.parametrize(
    ("mark", "outcome"),
    [
        ({"weight": 0}, {"content": "None."}),
        ({"loss": False}, {"content": "None."}),
        ({}, {"content": "Error: no such book"}),
        ({}, {"content": '{"error": "no such book"}'}),
        ({}, {"content": "None.", "is_error": True}),
    ],
)
def test_a_marked_turn_or_a_failed_call_is_context_and_not_learnt(fmt, mark, outcome):
    bad = [calling(call("b", "find", {"q": "Ryn"}), **mark), result("b", "") | outcome]
    learnt, everything = trained_text([ASKED, *bad, *FIND[1:]], fmt)
    assert ("Ryn" in everything, "Ryn" in learnt, "By" in learnt) == (True, False, False)
    assert "Rin" in learnt and "Ola" in learnt


def test_parallel_calls_are_one_turn_whose_words_stay_words_and_a_run_may_end_in_a_result():
    learnt, everything = trained_text(LOG[:5], "native")
    assert learnt.startswith("A moment.\n<tool_call>") and learnt.count("<tool_call>") == 2
    assert everything.index("python") < everything.index("By Ola") < everything.rindex("1")


def talks(numbers):
    """They all begin alike, as a support desk's do."""
    hello = [{"role": "user", "content": "Hi, I need some help please."}, SAID]
    return [
        {"messages": [*hello, {"role": "user", "content": f"Who wrote book {n}?"}, *FIND[1:]]}
        for n in numbers
    ]


def test_whole_conversations_are_held_out_and_stay_so_when_more_arrive():
    first, later = (prepared(source(talks(range(count)))) for count in (100, 200))
    groups = [{task.group for task in each.decisions["test"]} for each in (first, later)]
    assert 3 < len(groups[0]) < 20 and groups[0] < groups[1]
    assert [task.domain for task in first.decisions["test"][:3]] == ["reply", "call", "reply"]
    assert later.rows + sum(map(len, later.decisions.values())) / 3 == 200
    assert not prepared(source(talks(range(19)))).decisions["test"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ('One moment.<tool_call>{"name": "find", "arguments": {"q": "Rin "}}</tool_call>', ""),
        (
            '<tool_call>{"name": "find", "arguments": {"q": "<answer>"}}</tool_call>',
            "other arguments",
        ),
        ("Ola", "other tools"),
    ],
)
async def test_a_decision_is_made_on_the_tokens_of_training_and_graded_by_its_calls(reply, reason):
    task = prepared(source(talks([1]), use="test", kind="decision")).decisions["test"][1]
    agent = Agent(
        policy := ScriptedPolicy(reply), Toolbox([]), AgentSettings(format="native"), True
    )
    grade = grade_decision(task, (await run_problem(agent, task.problem, 0, 0)).answer)
    assert (grade.correct, grade.reason) == (not reason, reason)
    everything = trained_text(talks([1])[0]["messages"], "native")[1]
    assert everything.startswith(policy.tokens.decode(policy.contexts[0]))


def test_a_conversation_that_goes_on_stays_held_out_and_a_short_one_costs_no_training():
    first = prepared(source(week := talks(range(100)))).decisions["test"]
    longer = [{"messages": [*row["messages"], ASKED, SAID]} for row in week]
    later = prepared(source([*longer, {"messages": week[0]["messages"][:2], "id": "short"}]))
    assert {task.group for task in later.decisions["test"]} == {task.group for task in first}
    assert not later.duplicates


@pytest.mark.parametrize(
    "row",
    [
        {"request": request([ASKED]), "response": "Internal Server Error", "status_code": 500},
        {"request": request([ASKED]), "response": {"choices": []}},
        {"messages": [ASKED], "response": None},
        {"type": "GENERATION", "input": [ASKED], "output": "Error code: 429", "level": "ERROR"},
    ],
)
def test_a_failed_request_is_counted_and_teaches_nothing(row, caplog):
    assert len(kept([{"messages": FIND}, row])) == 1 and "1 rows hold no answered" in caplog.text


@pytest.mark.parametrize(
    "said",
    [
        '{"subject": "Hi", "body": "Dear Al"}',
        '{"name": "Bob", "age": 3, "parameters": {}}',
        "Since 2+2. <answer>4</answer>",
    ],
)
def test_a_reply_in_json_or_with_a_tag_stays_as_it_is(said):
    (line,) = kept([{"type": "GENERATION", "input": [ASKED], "output": said}])
    assert line["messages"] == [ASKED, {"role": "assistant", "content": said}]


def test_what_an_earlier_call_tells_holds_for_the_conversation_that_goes_on_from_it():
    def answered(sent, got, ending="stop", **more):
        choice = {"message": got, "finish_reason": ending}
        clock = {"role": "system", "content": f"It is 10:0{len(sent)}."}
        return {"request": request([clock, *sent]), "response": {"choices": [choice]}} | more

    (line,) = kept([answered([ASKED], SAID, "length"), answered([ASKED, SAID, ASKED], SAID)])
    assert [each.get("weight") for each in line["messages"][2::2]] == [0, None]
    assert not kept([answered(*CALLS[0], reward=0), answered(*CALLS[1])])
    assert not kept([answered(*CALLS[0]), answered(*CALLS[1], reward=0)])


def test_a_file_may_hold_one_trace_and_a_score_of_harm_is_not_taken_for_a_reward():
    def trace(name):
        scores = [{"traceId": "t", "name": name, "value": 0}]
        return [{"trace": {"id": "t"}, "observations": GENERATIONS, "scores": scores}]

    assert kept(trace("hallucination")) and not kept(trace("quality"))
    assert kept([{"request": request([ASKED]), "response": SAID}])
