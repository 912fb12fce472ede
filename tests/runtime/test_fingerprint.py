"""Which stages an edit makes stale, and which edits leave all of them alone."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from coa_core.params import parse_params, read_params
from coa_core.runtime.fingerprint import Fingerprint
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from tests.graph import ROOT
from tests.workspace import edit

WITH_TOOLS = set(STAGES) - {"synthesize", "prepare", "filter", "report"}
TOOL = {"tools.custom": {"price": {"path": "plugins.shop:price"}}}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def fingerprints():
    params = read_params()
    return {stage: Fingerprint.of(params[stage]) for stage in STAGES}


def stale_after(change, *arguments):
    before = fingerprints()
    change(*arguments)
    return {stage for stage, now in fingerprints().items() if now != before[stage]}


@pytest.mark.parametrize(
    ("source", "module"),
    [
        ("import helper", "helper.py"),
        ("from . import rates", "plugins/rates.py"),
        ("from .rates import VAT", "plugins/rates.py"),
        ("def price(text):\n    from lib.deep.rates import VAT", "lib/deep/rates.py"),
        ("import lib.deep.rates", "lib/__init__.py"),
        ("import importlib\nrates = importlib.import_module('rates')", "rates.py"),
        ("import sys\nsys.path.insert(0, 'vendor/py')\nimport rates", "vendor/py/rates.py"),
        ("import sys\nsys.path.append('src')\nimport rates", "src/rates.py"),
        ("import between", "far.py"),
    ],
)
def test_a_module_that_a_plug_in_imports_counts_without_its_comments(source, module):
    write("plugins/shop.py", source)
    write("between.py", "import far")
    write(module, "VAT = 1")
    edit(Path(), TOOL)
    assert stale_after(write, module, "VAT = 2") == WITH_TOOLS
    assert not stale_after(write, module, "# Rounded.\nVAT = (\n    2\n)")
    assert not stale_after(write, "plugins/unused.py", "VAT = 3")


def test_a_tools_docstring_counts_since_models_read_it():
    write("plugins/shop.py", 'def price(text):\n    """In cents."""')
    edit(Path(), TOOL)
    assert stale_after(write, "plugins/shop.py", 'def price(text):\n    """In euros."""')


@pytest.mark.parametrize(
    ("source", "file"),
    [
        ("open('prices.csv')", "prices.csv"),
        ("sqlite3.connect('file:data/shop.db?mode=ro', uri=True)", "data/shop.db"),
        ("create_engine('sqlite:///data/shop.db')", "data/shop.db"),
        ("(Path(__file__).parent / 'prices.csv').read_text()", "plugins/prices.csv"),
        ("Path(__file__).with_name('prices.csv')", "plugins/prices.csv"),
        ("Path(__file__).resolve().parents[1] / 'data' / 'a.json'", "data/a.json"),
        ("os.path.join(os.path.dirname(__file__), '..', 'data', 'a.json')", "data/a.json"),
        ("DATA = Path('data')\ndef price(text): return DATA / 'a.json'", "data/a.json"),
        ("def price(text): return open(f'data/pages/{text}.md')", "data/pages/tea.md"),
        ("def price(text): return Path('data/pages') / text", "data/pages/tea"),
        ("def price(text, file='data/a.json'): return open(file)", "data/a.json"),
        ("[*Path('data/pages').rglob('*.md')]", "data/pages/old/tea.md"),
        ("os.listdir('pages')", "pages/tea.md"),
        ("from settings import DATA\nDATA / 'a.json'", "shop/a.json"),
        ("pl.read_parquet(os.environ.get('PRICES', 'data/a.parquet'))", "data/a.parquet"),
        ("for folder, _, names in os.walk('pages'): pass", "pages/tea.md"),
        ("'pages/{}.md'.format(name)", "pages/tea.md"),
        ("Path(os.environ.get('NO_SUCH', 'kb')) / 'a.json'", "kb/a.json"),
        ("Store.load_local('index')", "index/vectors.bin"),
        ("open('reports/q1.md')", "reports/q1.md"),
        ("def a():\n    d = Path('x')\ndef b():\n    d = Path('y')\n    d / 'a.json'", "y/a.json"),
        ("open('kb/a.json')\nopen(f'kb/{name}.json', 'w')", "kb/a.json"),
        ("open('a.json')\nif __name__ == '__main__':\n    open('a.json', 'w')", "a.json"),
        ("", "plugins/tool_files/prices.csv"),
    ],
)
def test_a_file_that_a_tool_names_counts_by_its_content(source, file):
    write("plugins/shop.py", f"{source}\nrow['data']\n'/'.join(parts)\n'.'")
    write("settings.py", "DATA = Path('shop')\nOTHER = DATA / 'b.json'")
    write(file, "1")
    edit(Path(), TOOL)
    assert stale_after(write, file, "2") == WITH_TOOLS
    assert not stale_after(os.utime, file, (1, 1))
    assert not stale_after(write, "data/notes.txt", "2")
    assert not stale_after(write, "plugins/rewards.py", "x = 2")


@pytest.mark.parametrize(
    "source",
    [
        "open('calls.txt', 'a')",
        "LOG = Path('calls.txt')\nLOG.open(mode='a')",
        "Path('calls.txt').write_text(Path('calls.txt').read_text())",
        "logging.basicConfig(filename='calls.txt')",
        "def price(text, log): open(log, 'a')",
    ],
)
def test_a_file_that_a_tool_writes_and_one_with_keys_do_not_count(source):
    write("plugins/shop.py", f"{source}\nload_dotenv('.env')")
    edit(
        Path(),
        TOOL | {"tools.custom.price.options": {"log": "calls.txt"} if "log)" in source else {}},
    )
    assert not stale_after(write, "calls.txt", "1")
    assert not stale_after(write, ".env", "1")


def test_files_can_be_named_in_options_and_added_or_left_out_in_params():
    write("plugins/shop.py", "open('notes.txt')")
    options = {"tools.custom.price.options": {"table": "prices.csv"}}
    edit(Path(), TOOL | options | {"tools.files": ["pages", "!notes.txt"]})
    assert stale_after(write, "prices.csv", "1") == WITH_TOOLS
    assert stale_after(write, "pages/new/tea.md", "1") == WITH_TOOLS
    assert not stale_after(write, "notes.txt", "1")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (["python", "servers/shop.py"], "servers/shop.py"),
        (["python", "servers/shop.py"], "servers/rates.py"),
        (["python", "servers/shop.py"], "servers/prices.csv"),
        (["python", "-m", "servers.shop"], "servers/shop.py"),
        (["sh", "-c", "python servers/shop.py"], "servers/rates.py"),
        (["fastmcp", "run", "servers/shop.py:mcp"], "servers/shop.py"),
        (["uv", "--directory", "servers", "run", "shop.py"], "servers/rates.py"),
        (["node", "shop.js", "--db=shop.db"], "shop.js"),
        (["node", "shop.js", "--db=shop.db"], "shop.db"),
    ],
)
def test_what_an_mcp_server_runs_counts(command, file):
    write("servers/shop.py", "import rates\nPath(__file__).parent / 'prices.csv'")
    write("servers/rates.py")
    edit(Path(), {"tools.mcp": {"shop": {"command": command, "allow": ["price"]}}})
    assert stale_after(write, file, "x = 2") == WITH_TOOLS
    assert "servers" in command or not stale_after(write, "servers/other.py", "x = 2")


@pytest.mark.parametrize(
    ("changes", "stages"),
    [
        ({"tools.environment": {"path": "plugins.own:Shop"}}, WITH_TOOLS),
        ({"rl.reward": "plugins.own:frugal"}, {"rl"}),
        ({"xmas_design.custom": {"mine": {"path": "plugins.own:team"}}}, {"xmas_design"}),
    ],
)
def test_a_plug_in_counts_for_the_stages_that_use_it(changes, stages):
    write("plugins/own.py", "import helper")
    edit(Path(), changes)
    assert stale_after(write, "helper.py", "x = 2") == stages


@pytest.mark.parametrize("name", ["teacher", "teacher:int8"])
def test_a_local_model_counts_by_its_content(name):
    write("teacher/config.json", "{}")
    edit(Path(), {"teacher.model": name, "evaluate.models": ["teacher", "sft"]})
    assert stale_after(write, "teacher/model.safetensors", "1") == {
        "generate",
        "comas",
        "comas_audit",
        "evaluate",
    }
    assert not stale_after(os.utime, "teacher/config.json", (1, 1))
    assert not stale_after(write, "teacher/README.md", "A note.")


@pytest.mark.parametrize("place", [{"path": "data", "pattern": "*.csv"}, {"path": "data/*.csv"}])
def test_data_counts_as_far_as_its_pattern_reaches(place):
    edit(Path(), {"data.files": {"mine": place | {"use": "train"}}})
    assert stale_after(write, "data/tasks.csv", "1") == {"prepare"}
    assert not stale_after(write, "data/notes.txt", "1")


def test_a_stage_that_is_off_needs_no_keys_and_ignores_them():
    off = {name: {"enabled": False} for name in ("generate", "rl", "comas", "xmas_bench")}
    Path("params.yaml").write_text(json.dumps({"student": "m"} | off))
    assert "teacher" not in read_params()["evaluate"].evaluate.models
    changes = {"rl.steps": 3, "comas.steps": 3, "xmas.max_tokens": 3, "xmas_design.questions": 3}
    assert not stale_after(edit, Path(), changes)
    for asking in ({"generate": {}}, {"evaluate": {"models": ["teacher"]}}):
        with pytest.raises(UserError, match=r"teacher\.model: name a model"):
            parse_params({"student": "m"} | off | asking)


@pytest.mark.slow
def test_a_release_reruns_only_the_stages_whose_code_it_changes(tmp_path):
    package = shutil.copytree(ROOT / "coa_core", tmp_path / "coa_core")

    def stale_after_adding(edits):
        before = {file.stem: file.read_text() for file in Path("artifacts/settings").glob("*")}
        for name, text in edits.items():
            (package / name).write_text((package / name).read_text() + text)
        subprocess.run([sys.executable, "-m", "coa_core", "settings"], check=True)
        return {s for s in before if Path(f"artifacts/settings/{s}.json").read_text() != before[s]}

    stale_after_adding({})
    assert not stale_after_adding(
        {"__init__.py": '__version__ = "9"', "types.py": '# Why.\n"""What."""', "cli.py": "A = 1"}
    )
    assert stale_after_adding({"losses/dapo.py": "A = 1"}).isdisjoint(STAGES[:4])
    assert stale_after_adding({"training/rl.py": "A = 1"}) >= {"rl"}
    assert stale_after_adding({"xmas/teams.py": "A = 1"}).isdisjoint(STAGES[:8])
    assert stale_after_adding({"distill/filters.py": "A = 1"}) == {"filter"}
    assert stale_after_adding({"synthesis/maker.py": "A = 1"}) == {"synthesize"}
    assert stale_after_adding({"comas/loop.py": "A = 1"}) == {"comas", "comas_audit"}
    assert stale_after_adding({"report/style.css": "a {}"}) == {"report"}
    assert stale_after_adding({"sandbox/supervisor.py": "A = 1"}) >= WITH_TOOLS
