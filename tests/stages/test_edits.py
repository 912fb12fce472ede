"""Edits, `--force` and experiments through DVC itself, with a teacher that is a stand-in."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from coa_core.commands.export import export
from coa_core.runtime.checkpoints import find_checkpoint
from coa_core.system.errors import UserError
from tests.servers import Response, serve
from tests.tiny import save_model
from tests.tiny_pipeline import make_workspace, run_here, write_kept
from tests.workspace import commit, metrics, repro, run

pytestmark = pytest.mark.slow
SHOP = '''
from pathlib import Path

class Shop:
    """A shop."""

    def reset(self, **columns):
        return None

    def look(self, item: str) -> str:
        """Looks at an item."""
        return "here"

    def get_reward(self):
        return float(Path("worth.txt").read_text())
'''


@pytest.fixture
def shop(tmp_path, tiny):
    """The environment's reward is the number in a file. `teacher.requests` counts paid calls."""

    def answer(request):
        if (tmp_path / "edit_now").exists():
            (tmp_path / "worth.txt").write_text("1.0")
        listed = re.search(r'"enum": \[.*?"([^"]*)"\]', request.body.decode())
        said = listed[1] if listed else "1. answer: Say so."
        return Response({"choices": [{"message": {"content": said}}]})

    with serve(answer) as teacher:
        changes = {
            "teacher": {"model": {"url": teacher.url, "model": "m"}, "style": "completion"},
            "data.files": {"mine": {"path": "tasks.csv", "use": "train"}},
            "tools.environment": {"path": "plugins.shop:Shop"},
        }
        (tmp_path / "tasks.csv").write_text("question\n" + "".join(f"Buy {n}\n" for n in range(9)))
        make_workspace(tmp_path, tiny(), changes)
        (tmp_path / "plugins" / "shop.py").write_text(SHOP)
        (tmp_path / "worth.txt").write_text("1")
        yield tmp_path, teacher


def test_an_edit_reruns_a_stage_past_the_cache_and_force_asks_the_teacher_again(shop):
    folder, teacher = shop
    assert repro(folder, "generate") == ["settings", "synthesize", "prepare", "generate"]
    paid = len(teacher.requests)
    assert metrics(folder, "generate")["accuracy"] == 1
    (folder / "plugins" / "shop.py").write_text(f"# A comment.\n{SHOP}")
    assert repro(folder, "generate") == ["settings"]
    (folder / "worth.txt").write_text("0")
    said = run(folder, "dvc", "repro", "generate").stdout
    assert "worth.txt has changed" in said and metrics(folder, "generate")["accuracy"] == 0
    assert len(teacher.requests) == paid
    assert repro(folder, "--force", "--single-item", "generate") == ["generate"]
    assert len(teacher.requests) == 2 * paid


def test_a_result_during_which_a_file_was_edited_stays_stale_even_if_that_is_undone(shop):
    folder, _ = shop
    (folder / "worth.txt").write_text("0")
    (folder / "edit_now").touch()
    assert "worth.txt changed while generate ran" in run(folder, "dvc", "repro", "generate").stderr
    (folder / "edit_now").unlink()
    (folder / "worth.txt").write_text("0")
    assert repro(folder, "generate") == ["settings", "generate"]
    assert metrics(folder, "generate")["accuracy"] == 0


def test_an_experiment_in_a_copy_pays_for_no_call_again(shop):
    folder, teacher = shop
    repro(folder, "generate")
    paid = len(teacher.requests)
    commit(folder)
    change = ("-S", "generate.attempts=2")
    assert (
        "stage 'generate'" in run(folder, "dvc", "exp", "run", "--temp", *change, "generate").stdout
    )
    assert len(teacher.requests) == paid


def test_an_adapter_knows_its_base_and_a_copy_of_it_is_still_an_agent(tmp_path):
    make_workspace(tmp_path, save_model(tmp_path / "base"), {"agent.system": "Be brief."})
    write_kept(tmp_path)
    for stage in ("prepare", "sft"):
        run_here(tmp_path, stage)
    with chdir(tmp_path):
        shutil.copytree("artifacts/sft/model", "copy")
        assert find_checkpoint("copy", "base").distilled
        assert json.loads(Path("copy/coa_agent.json").read_text())["system"] == "Be brief."
        export(Path("first"), "copy")
        save_model(tmp_path / "base", seed=5)
        with pytest.raises(UserError, match="trained on other weights"):
            export(Path("second"), "copy")
    with pytest.raises(UserError, match="trained on other weights"):
        run_here(tmp_path, "rl")
    asked = run(tmp_path, "coa_core", "ask", "--model", "sft", "Why?", status=2)
    assert "trained on other weights" in asked.stderr
