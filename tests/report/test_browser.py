"""Every page in Chromium: offline, with user text inert, and no wider than the screen."""

import os
import shutil

import numpy as np
import pytest
from helpers import RATE, generate_decay, load_example, run_cli, write_audio, write_lines

pytestmark = pytest.mark.slow

MARKUP_NAME = "<img src=x onerror=document.title=1>$a$.wav"
MIN_TEXT_HEIGHT_PX = 9


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium")
    if executable is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the pages are not checked in a browser: chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def open_page(browser, path):
    """Open `path`, and check what holds for every page at desktop and at phone width."""
    page = browser.new_page()
    page.set_default_timeout(120_000)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(path.as_uri())
    for width in (1100, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("svg:visible").count() == page.locator("figure").count() > 0
        heights = page.locator("svg:visible text").evaluate_all(
            "texts => texts.map(text => text.getBoundingClientRect().height)"
        )
        assert min(heights) >= MIN_TEXT_HEIGHT_PX
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert errors == []
    assert page.title().startswith("roomear: ")
    assert page.locator("img, script").count() == 0
    return page


def test_corpus_page_plays_its_excerpts(browser, tmp_path):
    audio = np.r_[load_example("hall")[: 5 * RATE], load_example()[: 5 * RATE]]
    write_audio(tmp_path / "in" / MARKUP_NAME, audio)
    write_lines(tmp_path / "in/<img>broken.wav", ["x"])
    run_cli("estimate", "in", "--window", 5, "--jobs", 1, "-o", "r.csv", cwd=tmp_path, status=1)
    run_cli("report", "r.csv", "--min-c50", 9, "--audio", cwd=tmp_path)
    shutil.rmtree(tmp_path / "in")
    page = open_page(browser, tmp_path / "report.html")
    assert page.locator("#timelines h3").inner_text() == f"in/{MARKUP_NAME}"
    assert "<img>broken.wav" in page.locator("#failures").inner_text()
    assert page.locator(".boundary .details span:first-child").all_inner_texts() == [
        "5.0 to 10.0 s",
        "0.0 to 5.0 s",
    ]
    duration_s = page.locator("audio").first.evaluate(
        """audio => new Promise((resolve, reject) => {
            audio.onloadedmetadata = () => resolve(audio.duration);
            audio.onerror = reject;
            audio.preload = "metadata";
        })"""
    )
    assert duration_s == pytest.approx(5, abs=0.2)


def test_check_page_shows_verdicts_and_recording(browser, tmp_path):
    write_audio(tmp_path / MARKUP_NAME, load_example("hall")[: 8 * RATE])
    run_cli("check", MARKUP_NAME, "-o", "room.html", cwd=tmp_path)
    page = open_page(browser, tmp_path / "room.html")
    assert page.locator("#room .badge, #placement .badge").all_inner_texts() == ["fail", "fail"]
    assert page.locator("svg:visible image").count() == 1
    assert MARKUP_NAME in page.inner_text("body")


def test_comparison_page_shows_each_difference(browser, tmp_path):
    write_audio(tmp_path / MARKUP_NAME, load_example("hall")[: 8 * RATE])
    write_audio(tmp_path / "response.wav", generate_decay(0.3) / 2)
    run_cli("compare", MARKUP_NAME, "response.wav", "-o", "compare.html", cwd=tmp_path)
    page = open_page(browser, tmp_path / "compare.html")
    assert page.locator("#t60_s .badge, #c50_db .badge").all_inner_texts() == ["differs", "differs"]
