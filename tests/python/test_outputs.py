"""vramceil's files in the programs that people open them with. VRAMCEIL names the binary."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas
import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
RESULTS = [ROOT / "results/published", ROOT / "tests/fixtures/results/schema-1.csv"]

FLAWS = """() => {
    const flaws = [];
    if (document.documentElement.scrollWidth > innerWidth) flaws.push("the page scrolls sideways");
    for (const chart of document.querySelectorAll("svg")) {
        const frame = chart.getBoundingClientRect();
        const labels = [...chart.querySelectorAll("text")]
            .map(text => [text.textContent, text.getBoundingClientRect()]);
        labels.forEach(([text, a], at) => {
            if (a.left < frame.left || a.right > frame.right || a.bottom > frame.bottom)
                flaws.push(`${text} is cut off`);
            if (a.height < 11) flaws.push(`${text} is too small`);
            for (const [other, b] of labels.slice(at + 1))
                if (a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1)
                    flaws.push(`${text} overlaps ${other}`);
        });
    }
    return flaws;
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    program = Path(os.environ["VRAMCEIL"]).resolve()
    subprocess.run([program, "report", *RESULTS, "--svg", "charts"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "this test needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_report_is_legible_silent_and_whole(browser, folder, width, scheme):
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    messages, requests = [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.on("request", lambda request: requests.append(request.url))
    address = (folder / "report.html").as_uri()
    page.goto(address)
    assert (messages, requests, page.evaluate(FLAWS)) == ([], [address], [])
    assert page.locator("svg").count() == len(list((folder / "charts").iterdir())) > 20
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")


def test_each_saved_chart_opens_by_itself(browser, folder):
    page = browser.new_page()
    for chart in (folder / "charts").iterdir():
        page.goto(chart.as_uri())
        assert page.evaluate("document.documentElement.tagName") == "svg", chart


@pytest.mark.parametrize(
    "file", [*RESULTS[0].glob("*.csv"), RESULTS[1]], ids=lambda path: path.name
)
def test_pandas_reads_figures_as_numbers(file):
    rows = pandas.read_csv(file)
    ends = ("bytes", "_ns", "flops", "gbps", "_s", "_share", "_lanes")
    figures = [name for name in rows if name.endswith(ends)] + ["batch", "seq", "hidden", "layers"]
    assert len(figures) > 30
    assert [name for name in figures if not pandas.api.types.is_numeric_dtype(rows[name])] == []
    assert rows["tuned"].dtype == bool
