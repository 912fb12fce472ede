import pytest

from coa_core.data.files.corpus import read_passages
from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.system.errors import UserError


def test_unlabelled_questions_may_be_lines_of_text(tmp_path):
    (path := tmp_path / "ASKED.TXT").write_text("Where is it?\r\n\r\nTwo lamps, or one?\r\n")
    source = FileSource(path=path, use="unlabelled")
    assert [task.question for task in read_tasks(source)] == ["Where is it?", "Two lamps, or one?"]
    assert list(read_passages(source)) == []


def test_a_folder_or_a_pattern_names_many_task_files(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nOne?,1\nTwo?,2\n")
    (tmp_path / "b.jsonl").write_text('{"question": "Who?", "answer": "Ola"}\n')
    (tmp_path / "notes.md").write_text("Not tasks.")

    def read(path, **more):
        return [(t.id, t.kind) for t in read_tasks(FileSource(path=path, use="test", **more))]

    assert read(tmp_path, limit=1) == [("a.csv/0", "math"), ("b.jsonl/0", "text")]
    assert read(tmp_path / "*.jsonl") == read(tmp_path, pattern="b*") == [("b.jsonl/0", "text")]
    with pytest.raises(UserError, match=r"holds no file like \*\.xlsx"):
        read(tmp_path / "*.xlsx")


def test_a_file_that_is_left_out_of_a_task_folder_is_named_once(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("question,answer\nOne?,1\n")
    (tmp_path / "notes.md").write_text("Not tasks.")
    source = FileSource(path=tmp_path, use="train")
    assert len(read_tasks(source)) == 1 and list(read_passages(source)) == []
    assert caplog.text.count("notes.md") == 1
