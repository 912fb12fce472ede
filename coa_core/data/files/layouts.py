"""Turns one row into one task. The row's fields show which benchmark it belongs to."""

import re
from dataclasses import replace
from typing import cast, get_args

from coa_core.data.files import choices, code, verl
from coa_core.data.files.answers import final_value, gold_answers, is_number, math_value
from coa_core.data.files.domains import domain_of_set, domain_of_subject, usual_domain
from coa_core.data.files.record import NAMES, Record, excerpt, plain_name, unpack
from coa_core.types import Kind, Task

# These sets round their answers, so they get a relative tolerance. SciBench's follows CoMAS.
_TOLERANCES = {"scibench": 0.05, "finqa": 0.01, "financebench": 0.01}
_PROSE_SETS = ("pubmedqa", "financebench")
_SHORT_ANSWER_WORDS = 4


def to_task(row: Record, kind: Kind | None, decimal_mark: str = ".") -> tuple[Task, str]:
    """Returns the task, and why it has its kind. The id and domain are empty if the row has none,
    as is the reason of a `text` task that the rest of the file may show to be `math`."""
    try:
        return _to_task(_plain_row(row), kind, decimal_mark)
    except RecursionError:
        raise row.error("a field is nested too deeply. Write it as text or a flat list.") from None


def to_question(row: Record, kind: Kind | None, usual: Kind) -> tuple[Task, str]:
    """Returns the row as a task without an answer, and why it has its kind."""
    row = _plain_row(row)
    if not (question := asked(row)):
        raise _missing(row, "question")
    kind, options = kind or stated_kind(row), choices.options_beside(row)
    reason = "it was stated" if kind else "they have options" if options else "they have no answers"
    kind = kind or ("choice" if options else usual)
    question = choices.with_options(question, options) if options else question
    return Task(row.label("id"), question, (), kind, _domain(row), _difficulty(row)), reason


def stated_kind(row: Record) -> Kind | None:
    kind = str(row.get("kind", used=False) or "").strip().lower()
    if kind in get_args(Kind) and kind != "decision":
        return cast(Kind, row.label("kind").lower())
    if kind and row.is_mapped("kind"):
        raise row.error(f"the kind {excerpt(kind)} is not one of {', '.join(get_args(Kind))}.")
    return None


def asked(row: Record) -> str:
    """Returns the question, preceded by the passages or story that it is about."""
    if not (question := row.text("question")):
        return ""
    passages = []
    for name in ("",) if row.is_mapped("context") else NAMES["context"]:
        value = row.own(name) if name else row.get("context")
        parts = unpack(value) if isinstance(unpack(value), list) else [value]
        # Paragraphs with titles go to the search index.
        is_nested = any(isinstance(unpack(part), list | dict) for part in parts)
        if name and (value is None or is_nested or row.used.get(name, "context") != "context"):
            continue
        row.own(name, "context")
        passages += [row.as_text(part, "context") for part in parts]
    return "\n\n".join([*(p for p in dict.fromkeys(passages) if p not in question), question])


def _plain_row(row: Record) -> Record:
    if row.has("reward_model"):
        return verl.plain_row(row)
    inner = unpack(row.own("input_output", "tests"))  # APPS and TACO
    if isinstance(inner, dict):
        inner = {**inner, "kind": "code"}
    elif isinstance(nested := row.own("question"), dict) and "stem" in nested:  # ARC's own files
        inner = {**nested, "question": nested["stem"]}
    elif not row.is_mapped("question") and _is_chat(row):
        inner = {"question": verl.chat_question(row), "prompt": None, "messages": None}
    else:
        return row
    return row.replaced({name: row.own(plain_name(name)) for name in row.names} | inner)


def _to_task(row: Record, kind: Kind | None, decimal_mark: str) -> tuple[Task, str]:
    kind = kind or stated_kind(row)
    is_code = kind == "code" or (kind is None and code.has_tests(row))
    question = asked(row) or (row.text("text") if is_code else "")
    if not question:
        raise _missing(row, "question")
    if row.label("answerable").lower() == "false" or row.label("is_impossible").lower() == "true":
        raise row.error(
            "the question is marked unanswerable, so its answer cannot be found. "
            "Remove such rows, or set `skip_broken: true`."
        )
    domain = _domain(row) or (usual_domain(kind) if kind else "")
    task = Task(row.label("id"), question, (), "text", domain, _difficulty(row))
    stated = "it was stated" if kind else ""
    if is_code:
        tests, question = code.code_tests(row, question), code.with_example(row, question)
        task = replace(task, question=question, answers=code.reference(row), tests=tests)
        return replace(task, kind="code"), "they have tests"
    answers = gold_answers(row, decimal_mark)
    if kind in (None, "choice") and (choice := _as_choice(row, task, answers, kind)):
        return choice, "they have options" if choice.options else "the answer names no option"
    if not answers:
        raise _missing(row, "answer")
    if kind and (options := choices.options_beside(row)):
        task = replace(task, question=choices.with_options(question, options))
    kind, reason = (kind, stated) if kind else _kind(row, task, answers[0])
    if kind != "math":
        return replace(task, answers=answers, kind=kind), reason
    values = tuple(math_value(row, answer) for answer in answers)
    tolerance = _TOLERANCES.get(_dataset_name(row), 0.0)
    return replace(task, answers=values, kind=kind, tolerance=tolerance), reason


def _as_choice(row: Record, task: Task, answers: tuple[str, ...], kind: Kind | None) -> Task | None:
    beside = choices.options_beside(row)
    options = beside or choices.options_in(task.question)
    if not options:
        if kind:
            raise row.error("no options found. List them as lines (A), (B), … or in `options`.")
        return None
    is_mmlu = row.has("choices") and row.has("subject") and "".join(answers).isdigit()
    if index := row.label("answer_index") or (answers[0] if is_mmlu else ""):
        letter: str | None = choices.indexed_letter(row, index, options)
    elif answers:
        labelled = choices.labelled_letter(row, answers[0], options)
        letter = labelled or choices.gold_letter(answers[0], options)
    else:
        raise _missing(row, "answer")
    if letter is None:
        if kind or beside or re.fullmatch(r"\(?[A-Z]\)?", answers[0]):
            raise row.error(
                f"the answer {excerpt(answers[0])} is neither the letter nor the text of one of "
                f"the {len(options)} options. If it counts from 0, map it as `answer_index`."
            )
        return replace(task, answers=answers, kind="judged") if _is_xmas(row) else None
    others = [choices.gold_letter(answer, options) for answer in answers[1:]]
    return replace(
        task,
        question=choices.with_options(task.question, options),
        answers=tuple(dict.fromkeys(filter(None, (letter, *others)))),
        kind="choice",
        options=options,
    )


def _kind(row: Record, task: Task, answer: str) -> tuple[Kind, str]:
    known = "the layout is that of a known data set"
    if _is_xmas(row):
        if task.domain == "math" or _dataset_name(row) == "scibench" or is_number(answer):
            return "math", known
        is_prose = _dataset_name(row) in _PROSE_SETS or len(answer.split()) > _SHORT_ANSWER_WORDS
        return "judged" if is_prose else "text", known
    is_math = task.domain == "math" and not row.has("domain") and not row.has("subject")
    if is_math or (row.has("problem") and (row.has("solution") or row.has("level"))):
        return "math", known
    if final_value(answer):
        return "math", "the answer has a marked final value"
    return "text", known if task.domain == "lookup" else ""


def _domain(row: Record) -> str:
    if stated := row.label("domain"):
        return stated.lower()
    if _is_xmas(row):
        if _dataset_name(row).startswith("mmlu"):
            return domain_of_subject("".join(_tags(row)[1:2]))
        return domain_of_set(_dataset_name(row)) or "general"
    if row.has("supporting_facts") or row.has("paragraphs"):
        return "lookup"
    if row.has("options") and (subject := row.label("subject") or row.label("category")):
        return domain_of_subject(subject)
    return domain_of_set(row.label("data_source"))


def _difficulty(row: Record) -> str:
    steps = unpack(row.get("question_decomposition"))
    if isinstance(steps, list):
        return f"{len(steps)}-hop"
    levels = [tag for tag in _tags(row) if re.fullmatch(r"(Level |L)\d", tag)]
    return row.label("difficulty") or "".join(levels[:1])


def _is_xmas(row: Record) -> bool:
    return row.has("gt") and row.has("query") and row.has("source")


def _dataset_name(row: Record) -> str:
    return plain_name(row.label("source")) if _is_xmas(row) else ""


def _tags(row: Record) -> list[str]:
    tags = unpack(row.get("tag"))
    return [str(tag) for tag in tags] if isinstance(tags, list) else []


def _missing(row: Record, field: str) -> Exception:
    if row.has(field):
        return row.error(f"the {field} is empty. Fill it in, or remove the row.")
    return row.error(
        f"no {field} among the fields {row.listing()}. Name its field, as in "
        f"`columns: {{{field}: NAME}}` or `--column {field}=NAME`."
    )


def _is_chat(row: Record) -> bool:
    found = row.get("question", used=False) or row.own("messages")
    return isinstance(found := unpack(found), list) and any(
        isinstance(m, dict) and "role" in m for m in found
    )
