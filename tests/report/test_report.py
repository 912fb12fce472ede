import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from coa_core.data.tables import write_table
from coa_core.evaluation import sample_size
from coa_core.report.episodes import sample
from tests.tiny_pipeline import run_here

pytestmark = pytest.mark.slow
HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><!-- $\\frac{"


@pytest.fixture
def copy(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(sample_size, "FEWEST_TASKS", 1)
    folder = shutil.copytree(trained, tmp_path / "copy")
    run_here(folder, "filter")
    return folder


@contextmanager
def offline_page():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_context(offline=True).new_page()


def rewrite(folder, change, *names):
    for name in names:
        path = folder / "artifacts" / f"{name}.parquet"
        write_table(change(pl.read_parquet(path)), path)


def test_the_page_works_offline_and_outside_text_stays_text(copy):
    pieces = [{"text": f"<plan>{HOSTILE}</plan><observation>own</observation>", "trained": True}]
    pieces.append({"text": "<observation>tool</observation>", "trained": False})
    hostile = {"question": pl.lit(HOSTILE), "pieces": pl.lit(pl.Series([pieces])).first()}
    rewrite(copy, lambda table: table.with_columns(**hostile), "evaluate/episodes")
    rewrite(copy, lambda table: table.with_columns(model=pl.lit(HOSTILE + "$")), "xmas_bench/grid")
    run_here(copy, "report")
    with offline_page() as page:
        browse(page, (copy / "reports" / "index.html").as_uri())


def browse(page, url):
    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url[:5]))
    page.goto(url)

    assert (
        page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 8
    )
    page.select_option("#stage", "rl")
    page.select_option("#domain", "math")
    expect(page.locator("#list option")).to_have_count(1)
    expect(page.locator("#question")).to_have_text(HOSTILE)
    assert [title.split("\n")[0][:2] for title in page.locator(".pane h4").all_inner_texts()] == [
        "te",
        "sf",
        "rl",
    ]
    page.uncheck("#compare")
    expect(page.locator(".pane .plan pre")).to_have_text(HOSTILE)
    expect(page.locator(".observation.trained pre")).to_have_text("own")
    expect(page.locator(".observation.masked pre")).to_have_text("tool")
    page.select_option("#domain", "")
    page.select_option("#stage", "rl training")
    expect(page.locator(".pane h4")).to_contain_text("reward:")
    page.select_option("#outcome", index=1)
    assert (faults, page.title(), set(requests) - {"data:"}) == ([], "Pipeline report", {"file:"})


def test_a_large_run_stays_under_10_mb_and_says_that_it_is_sampled(copy):
    def enlarge(table):
        long = pl.Series([[{"text": f"<think>{'<é' * 900}</think>" * 9, "trained": True}]])
        rows = table.join(pl.DataFrame({"n": range(150)}), how="cross")
        return rows.with_columns(
            id=pl.col("id") + pl.col("n").cast(str), pieces=pl.lit(long).first()
        )

    rewrite(copy, enlarge, "evaluate/episodes")
    steps = pl.DataFrame({"step": range(50_000)}).with_columns(loss=pl.col("step").sin())
    write_table(steps, copy / "artifacts/sft/curve.parquet")
    run_here(copy, "report")
    text = (copy / "reports" / "index.html").read_text()
    assert 4e6 < len(text.encode()) < 10e6 and "A sample of" in text


def test_a_sample_has_the_same_tasks_for_every_model():
    rows = [
        {"id": str(n), "model": model, "question": "q", "domain": "d", "outcome": "right"}
        for model in ("sft", "rl")
        for n in range(1000)
    ]
    shown = sample({"test": pl.DataFrame(rows).iter_slices(700)})
    sft, rl = ([e["id"] for e in shown.episodes if e["stage"] == name] for name in ("sft", "rl"))
    assert (shown.total, len(sft), sft) == (2000, 300, rl)
