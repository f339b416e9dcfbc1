"""vramceil's files in the programs that people open them with. VRAMCEIL names the binary."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas
import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
RESULTS = [
    *sorted(ROOT.glob("results/published/*.csv")),
    ROOT / "tests/fixtures/results/schema-1.csv",
]
NAMES = [
    "GeForce RTX 4090",
    "Radeon RX 7900 XTX",
    "Arc A770",
    "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
    "Apple M4 Max <64 GB>",
    "摩尔线程 MTT S80",
    "WWW MMM WWW MMM WWW MMM WWW MMM",
    "Radeon 780M",
]

FLAWS = """() => {
    const flaws = [];
    if (document.documentElement.scrollWidth > innerWidth) flaws.push("the page scrolls sideways");
    for (const table of document.querySelectorAll(".matrix"))
        if (table.scrollWidth > table.parentNode.clientWidth) flaws.push("a table scrolls sideways");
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


@pytest.fixture(scope="module", params=[1, 3, 8])
def names(request):
    return NAMES[: request.param]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, names):
    """Has the report of the results under other names, with speeds that are far apart."""
    folder = tmp_path_factory.mktemp("report")
    command = [Path(os.environ["VRAMCEIL"]).resolve(), "report", "--svg", "charts"]
    for at, name in enumerate(names):
        rows = pandas.read_csv(RESULTS[at % len(RESULTS)], dtype=str)
        for rate in ["gflops", "gbps", "tokens_per_s"]:
            rows[rate] = rows[rate].astype(float) * 1000 / 3**at
        rows["adapter_kind"] = "software" if at == 7 else "discrete"
        rows.to_csv(folder / f"{at}.csv", index=False)
        command += [f"{at}.csv", "--label", name]
    subprocess.run(command, cwd=folder, check=True)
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
    page.evaluate("document.querySelectorAll('details').forEach(card => card.open = true)")
    assert (messages, requests, page.evaluate(FLAWS)) == ([], [address], [])
    assert page.locator("svg").count() == len(list((folder / "charts").iterdir())) > 15
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")


def test_the_report_leads_with_every_card_in_the_order_given(browser, folder, names):
    page = browser.new_page()
    page.goto((folder / "report.html").as_uri())
    for selector in [".headline h3", "summary"]:
        shown = page.locator(selector).all_text_contents()
        assert [name.removesuffix(" software, not a GPU") for name in shown] == names
    assert page.locator("h2").all_text_contents()[:3] == [
        "Capacity",
        "Speed",
        "Throughput against memory",
    ]
    for group in page.locator(".all-cards").all():
        assert group.locator("svg").count() >= 3
        colours = group.locator("svg").first.locator("g[class^=s]")
        classes = colours.evaluate_all("marks => marks.map(mark => mark.classList[0])")
        assert classes == [f"s{at}" for at in range(len(names))]


def test_each_saved_chart_opens_by_itself(browser, folder):
    page = browser.new_page()
    for chart in (folder / "charts").iterdir():
        page.goto(chart.as_uri())
        assert page.evaluate("document.documentElement.tagName") == "svg", chart


@pytest.mark.parametrize("file", RESULTS, ids=lambda path: path.name)
def test_pandas_reads_figures_as_numbers(file):
    rows = pandas.read_csv(file)
    ends = ("bytes", "_ns", "flops", "gbps", "_s", "_share", "_lanes")
    figures = [name for name in rows if name.endswith(ends)] + ["batch", "seq", "hidden", "layers"]
    assert len(figures) > 30
    assert [name for name in figures if not pandas.api.types.is_numeric_dtype(rows[name])] == []
    assert rows["tuned"].dtype == bool
