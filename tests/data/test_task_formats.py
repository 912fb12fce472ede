"""The same tasks, saved in every way that people save them."""

import csv
import gzip
import io
import json
import zipfile

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coa_core.data.files import limits
from coa_core.data.files.responses import read_questions
from coa_core.data.files.sources import FileSource, HubSource
from coa_core.data.files.tasks import read_tasks
from coa_core.system.errors import UserError

PAIRS = [("Who runs the café, now?", "Zoë"), ('Which "agent"?', "007"), ("Which code?", "NA")]
RECORDS = [{"question": question, "answer": answer} for question, answer in PAIRS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(delimiter=",", header=("question", "answer"), rows=PAIRS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return text.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(records):
    file = io.BytesIO()
    pl.DataFrame(records).write_parquet(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        tasks = read_tasks(FileSource(path=path, use="test", **options))
        return [(task.question, *task.answers) for task in tasks]

    return read


SAVED = {
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "lines.txt": LINES.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "by_id.json": json.dumps({f"q{i}": record for i, record in enumerate(RECORDS)}),
    "by_column.json": json.dumps({k: dict(enumerate(r[k] for r in RECORDS)) for k in RECORDS[0]}),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "plain.csv": table(),
    "bom.csv": table().encode("utf-8-sig"),
    "windows.csv": table(";").encode("cp1252"),
    "unicode.txt": table("\t").encode("utf-16"),
    "no_mark.tsv": table("\t").encode("utf-16-le"),
    "old_mac.csv": table().replace("\r\n", "\r"),
    "header.csv": table(header=(" Question ", "FINAL ANSWER")),
    "titled.csv": "sep=;\nQuestions, 2nd draft\n\n" + table(";") + ";\n\n",
    "joined.csv": table(rows=PAIRS[:1]) + "\ufeff" + table(rows=PAIRS[1:]),
    "decomposed.csv": table().replace("é", "e\u0301").replace("Who ", "Who\xa0"),
    "book.xlsx": workbook(Notes=[["Hello"]], Tasks=[["Quiz"], [], ["Question", "Answer"], *PAIRS]),
    "table.parquet": parquet(RECORDS),
    "table.parquet.gz": gzip.compress(parquet(RECORDS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_reads_the_same(read, name):
    assert read(name, SAVED[name]) == PAIRS


BROKEN = {
    "cut.jsonl": (LINES[:-8], "line 3: invalid JSON"),
    "cut.json": (json.dumps(RECORDS)[:-1], "ends early"),
    "twice.jsonl": ('{"question": "q", "answer": "a", "answer": "b"}', "'answer' is given twice"),
    "scalars.json": ("[1, 2]", "row 1.*expected an object"),
    "deep.json": ('{"a":' + "[" * 100_000, "nested too deeply"),
    "splits.json": (json.dumps({"train": RECORDS, "test": RECORDS}), "several lists"),
    "unanswered.jsonl": (LINES + '{"question": "q", "answer": null}', "row 4.*answer is empty"),
    "nested.jsonl": ('{"question": {"en": "q"}, "answer": "a"}', "outer.inner"),
    "comma.csv": ("question,answer\nOne, or two?,one\n", "line 2: 3 cells"),
    "quote.csv": ('question,answer\n"a\nb",c\n"open,x\nq,a\n', "line 4: a quoted cell"),
    "same.csv": ("question,answer,Answer\nq,a,b\n", "two columns"),
    "foreign.csv": ("Frage;Antwort\nq;a\n", "'Frage', 'Antwort'.*columns"),
    "russian.csv": ("question,answer\nКто там?,Никто\n".encode("cp1251"), "line 2.*`encoding`"),
    "stray.csv": (table().encode() + b"q,\xff\n", "mixes UTF-8 with other bytes"),
    "empty.csv": ("", "no tasks"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "cut.parquet": (parquet(RECORDS)[:-20], "damaged Parquet"),
    "cut.csv.gz": (gzip.compress(table().encode())[:-12], "incomplete gzip"),
    "cut.xlsx": (SAVED["book.xlsx"][:500], "no sound xlsx"),
    "error.xlsx": (workbook(S=[["question", "answer"], ["q", "#N/A"]]), "row 2.*answer is empty"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_fault_is_named_with_its_place(read, name):
    content, message = BROKEN[name]
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(name, content)


def test_a_missing_file_and_an_empty_folder_are_refused(tmp_path):
    for path, message in ((tmp_path / "none.csv", "cannot be read"), (tmp_path, "holds no file")):
        with pytest.raises(UserError, match=message):
            read_tasks(FileSource(path=path, use="train"))


def test_options_settle_what_is_ambiguous(read):
    assert read("r.csv", BROKEN["russian.csv"][0], encoding="cp1251") == [("Кто там?", "Никто")]
    columns = {"question": "frage", "answer": "Antwort"}
    assert read("f.csv", BROKEN["foreign.csv"][0], columns=columns) == [("q", "a")]
    nested = BROKEN["nested.jsonl"][0]
    assert read("n.jsonl", nested, columns={"question": "question.en"}) == [("q", "a")]
    two = workbook(A=[["question", "answer"], PAIRS[0]], B=[["question", "answer"], PAIRS[1]])
    with pytest.raises(UserError, match="`sheet` to one of 'A', 'B'"):
        read("two.xlsx", two)
    assert read("two.xlsx", two, sheet="B") == [PAIRS[1]]
    assert read("t.csv", table(), limit=2) == PAIRS[:2]


def test_a_skipped_row_is_logged(read, caplog):
    assert read("u.jsonl", BROKEN["unanswered.jsonl"][0], skip_broken=True) == PAIRS
    assert "row 4" in caplog.text


def test_quotes_in_a_raw_tsv_are_text(read):
    text = 'question\tanswer\n"Vesk" is what?\ta river\n"Open?\tno\nLast?\tyes\n'
    assert read("t.tsv", text) == [
        ('"Vesk" is what?', "a river"),
        ('"Open?', "no"),
        ("Last?", "yes"),
    ]


def test_numbers_keep_the_spelling_that_their_author_sees(read):
    assert read("n.jsonl", '{"question": "q", "answer": 1.10}') == [("q", "1.10")]
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["question", "answer"])
    for value, shown in ((7, "000"), (0.07, "0%"), (0.1 + 0.2, "General"), (12.0, "General")):
        book.active.append(["q", value])
        book.active.cell(book.active.max_row, 2).number_format = shown
    book.save(file)
    assert [answer for _, answer in read("n.xlsx", file.getvalue())] == ["007", "7%", "0.3", "12"]


def test_rows_that_span_blocks_keep_their_line_numbers(read):
    rows = [json.dumps({"question": "é" * (i * 997), "answer": "a"}) for i in range(1, 40)]
    assert [len(q) for q, _ in read("l.jsonl", "\n".join(rows))] == [*range(997, 40 * 997, 997)]
    with pytest.raises(UserError, match="line 40: invalid"):
        read("l.jsonl", "\n".join([*rows, "{oops}"]))


def test_bombs_are_refused(read):
    with pytest.raises(UserError, match="200 times"):
        read("b.jsonl.gz", gzip.compress(b" " * 20 * limits.MB))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 20 * limits.MB)
    with pytest.raises(UserError, match="200 times"):
        read("b.xlsx", file.getvalue())


@pytest.mark.parametrize("limit", ["ROW_CHARS", "TASK_FILE_BYTES"])
@pytest.mark.parametrize("name", ["big.csv", "big.jsonl", "big.parquet"])
def test_size_limits(read, monkeypatch, limit, name):
    record = {"question": "word " * 60_000, "answer": "a"}
    content = {
        "big.csv": table(rows=[record.values()]),
        "big.jsonl": json.dumps(record),
        "big.parquet": parquet([record]),
    }
    monkeypatch.setattr(limits, limit, 100_000)
    with pytest.raises(UserError, match="over the limit"):
        read(name, content[name])


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([n for n in SAVED if "parquet" not in n]),
    st.floats(0, 1),
    st.binary(max_size=4),
)
def test_damage_gives_tasks_or_a_message(tmp_path_factory, name, share, junk):
    content = SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name]
    at = int(share * len(content))
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content[:at] + junk + content[at + 2 :])
    try:
        tasks = read_tasks(FileSource(path=path, use="test"))
        assert tasks and all(task.question for task in tasks)
    except UserError as error:
        assert name in str(error)


@pytest.mark.slow
def test_a_hugging_face_folder(tmp_path, monkeypatch):
    import datasets

    from coa_core.data.files.corpus import read_passages

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "train.parquet").write_bytes(parquet(RECORDS[:2]))
    (folder / "test.parquet").write_bytes(parquet(RECORDS[2:]))
    assert [t.answers for t in read_tasks(HubSource(dataset=str(folder), use="test"))] == [("NA",)]
    corpus = HubSource(dataset=str(folder), use="corpus", columns={"text": "answer"})
    assert [passage.text for passage in read_passages(corpus)] == ["Zoë", "007"]
    with pytest.raises(UserError, match="split 'dev', cannot be loaded"):
        read_tasks(HubSource(dataset=str(folder), use="train", split="dev"))
    datasets.Dataset.from_list(RECORDS).save_to_disk(tmp_path / "saved")
    assert len(read_tasks(HubSource(dataset=str(tmp_path / "saved"), use="train"))) == 3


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
