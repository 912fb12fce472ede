import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coa_core.data.files.corpus import PASSAGE_CHARS, chunk, read_passages
from coa_core.data.files.sources import FileSource
from coa_core.system.errors import UserError
from coa_core.types import Passage

VESK = Passage("Vesk", "A river. It is long.")
SENTENCES = ["A river.", " It is long."]


def passages(path, use="corpus", **options):
    return list(read_passages(FileSource(path=path, use=use, **options)))


@pytest.mark.parametrize(
    ("use", "row"),
    [
        ("corpus", {"id": 0, "contents": f'"Vesk"\n{VESK.text}'}),
        ("corpus", {"title": "Vesk", "contents": f"Vesk\n{VESK.text}"}),
        ("corpus", {"Title": "Vesk", "Text": "A river.\nIt is long."}),
        ("corpus", {"question": "q", "context": [["Vesk", SENTENCES]]}),
        ("train", {"context": [["Vesk", SENTENCES]]}),
        ("train", {"context": {"title": ["Vesk"], "sentences": [SENTENCES]}}),
        ("train", {"metadata": {"context": {"title": ["Vesk"], "content": [SENTENCES]}}}),
        ("test", {"paragraphs": [{"title": "Vesk", "paragraph_text": VESK.text}]}),
    ],
)
def test_layouts(tmp_path, use, row):
    (tmp_path / "c.jsonl").write_text(json.dumps({"id": "1"} | row))
    assert passages(tmp_path / "c.jsonl", use) == [VESK]


def test_other_task_files_carry_nothing_and_are_no_corpus(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("id,question,answer\n1,q,a\n")
    assert passages(path, "train") == []
    with pytest.raises(UserError, match="line 2: no `contents` or `text`"):
        passages(path)


def test_a_folder(tmp_path, caplog):
    (tmp_path / "b").mkdir()
    (tmp_path / "a.md").write_text("# Mills\nOld.\n## Use\n```\n# a comment\n```\n")
    (tmp_path / "b/Orlan_Town.txt").write_text("Café.", encoding="utf-16")
    (tmp_path / "c.md").write_text("---\ntitle: 'Ford'\ndraft: no\n---\nShallow.")
    (tmp_path / "d.txt").write_text(f"title\ttext\nVesk\t{VESK.text}\n")
    pl.DataFrame([vars(VESK)]).write_parquet(tmp_path / "e.parquet")
    for name, text in ((".hidden.md", "x"), ("f.png", "x"), ("g.txt", " ")):
        (tmp_path / name).write_text(text)
    assert passages(tmp_path) == [
        Passage("Mills", "Old."),
        Passage("Mills", "Use: ``` # a comment ```"),
        Passage("Orlan Town", "Café."),
        Passage("Ford", "Shallow."),
        VESK,
        VESK,
    ]
    assert "f.png" in caplog.text and "g.txt" in caplog.text
    assert len(passages(tmp_path, limit=2)) == 3


def test_passages_come_before_the_file_is_read_to_its_end(tmp_path):
    path = tmp_path / "c.jsonl"
    path.write_text(json.dumps(vars(VESK)) + "\n{broken")
    stream = read_passages(FileSource(path=path, use="corpus"))
    assert next(stream) == VESK
    with pytest.raises(UserError, match="line 2"):
        next(stream)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.text("ab .\n河", max_size=30), st.integers(1, 400))
def test_chunks_are_bounded_and_lose_nothing(piece, repeats):
    texts = [passage.text for passage in chunk("t", piece * repeats)]
    assert all(0 < len(text) <= PASSAGE_CHARS for text in texts)
    assert "".join("".join(texts).split()) == "".join((piece * repeats).split())


def test_chunks_end_with_a_sentence():
    assert [p.text[-6:] for p in chunk("t", "The river is long. " * 150)] == [" long."] * 3


def test_a_public_corpus_keeps_its_passages(test_data):
    found = passages(test_data / "qa/flashrag_corpus_200.jsonl")
    assert len(found) == 200
    assert all(passage.title and not passage.title.startswith('"') for passage in found)
