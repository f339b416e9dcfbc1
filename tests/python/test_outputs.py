"""vramceil's files in the programs that people open them with. VRAMCEIL names the binary."""

import os
import re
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

FLAWS = """least => {
    const flaws = [];
    if (document.documentElement.scrollWidth > innerWidth) flaws.push("the page scrolls sideways");
    for (const box of document.querySelectorAll("table, td, th, dd"))
        if (box.scrollWidth > box.clientWidth + 1) flaws.push(`${box.textContent} overflows`);
    for (const chart of document.querySelectorAll("svg")) {
        const frame = chart.getBoundingClientRect();
        if (frame.width == 0) continue;
        const lines = [...chart.querySelectorAll("polyline")];
        if (chart.querySelectorAll("rect.solid").length < 2 && lines.every(line => line.points.length < 2))
            flaws.push(`${chart.ariaLabel} has a single bar or point`);
        const labels = [...chart.querySelectorAll("text")]
            .map(text => [text.textContent, text.getBoundingClientRect()]);
        labels.forEach(([text, a], at) => {
            if (a.left < frame.left || a.right > frame.right || a.bottom > frame.bottom)
                flaws.push(`${text} is cut off`);
            if (a.height < least) flaws.push(`${text} is too small`);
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


def with_sensors(rows, watts):
    """Gives the rows readings, and adds a bench that throttled while it was sustained."""
    rows = rows.assign(
        power_w=watts, temperature_c=70, clock_mhz=2400, cpu="Some CPU", cpu_threads=16
    )
    bench = rows[(rows["workload"] == "ffn") & (rows["status"] == "ok")].head(1)

    def trace(cool, hot):
        return "|".join(str(cool if part < 15 else hot) for part in range(40))

    bench = bench.assign(
        axis=None,
        sustained_s=300,
        sustained_share=0.7,
        sustained_throttle_reasons="thermal",
        speed_trace=trace(30000, 21000),
        power_trace=trace(watts, 0.6 * watts),
        temperature_trace=trace(70, 88),
        clock_trace=trace(2400, 1680),
    )
    return pandas.concat([rows, bench])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, names):
    """Has the report of the results under other names, with speeds that are far apart."""
    folder = tmp_path_factory.mktemp("report")
    command = [Path(os.environ["VRAMCEIL"]).resolve(), "report", "--svg", "charts"]
    command += ["--baseline", "7900"] if len(names) == 3 else []
    for at, name in enumerate(names):
        rows = pandas.read_csv(RESULTS[(at + 1) % len(RESULTS)], dtype=str)
        for rate in ["gflops", "gbps", "tokens_per_s"]:
            rows[rate] = rows[rate].astype(float) * 1000 / 3**at
        rows["adapter_kind"] = "software" if at == 7 else "discrete"
        with_sensors(rows, 450 - 50 * at).to_csv(folder / f"{at}.csv", index=False)
        command += [f"{at}.csv", "--label", name]
    subprocess.run(command, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "this test needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("width", [1280, 768, 375])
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
    assert (messages, requests, page.evaluate(FLAWS, 11)) == ([], [address], [])
    assert page.locator("svg").count() == len(list((folder / "charts").iterdir())) > 5
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")


def opened(browser, folder):
    page = browser.new_page()
    page.goto((folder / "report.html").as_uri())
    return page


def test_the_report_says_what_was_run_and_has_every_part(browser, folder, names):
    page = opened(browser, folder)
    summary = " ".join(page.locator("body > p").all_text_contents())
    for words in [
        "tests of transformer blocks",
        "in f32",
        "WGSL",
        "not of a vendor's library",
        "tuned",
    ]:
        assert words in summary
    assert re.search(r"\d+ [A-Z][a-z]+ 20\d\d", summary)
    assert ("is to Radeon RX 7900 XTX" in summary) == (len(names) == 3)

    shown = page.locator(".headline h3").all_text_contents()
    assert [name.removesuffix(" software, not a GPU") for name in shown] == names
    headline = page.locator(".headline article").first.text_content()
    for words in ["Qwen3 0.6B, Q4_K_M: decoding", "Longest context", "tokens/s", "Bandwidth"]:
        assert words in headline

    of_all = ["Sustained speed", "Longer sequences", "Throughput against memory"]
    of_one = ["Models", "Blocks and memory", "Speed against its limits"]
    assert page.locator("h2").all_text_contents() == (
        [*of_one, *of_all, "The test system"]
        if len(names) == 1
        else [
            "Capacity",
            "Speed",
            "Efficiency",
            *of_all,
            "Every test",
            "The test systems",
            "Each card in detail",
        ]
    )
    labels = page.locator("svg").evaluate_all("charts => charts.map(chart => chart.ariaLabel)")
    assert any("against context" in label for label in labels)
    assert not any(label.startswith("Memory check") for label in labels)
    attention = page.locator('svg[aria-label^="Attention\'s memory in inference"]').text_content()
    assert all(kind in attention for kind in ["Naive", "Fused", "Latent", "DeltaNet"])
    if len(names) > 1:
        colours = page.locator("svg").first.locator("g[class^=s]")
        classes = colours.evaluate_all("marks => marks.map(mark => mark.classList[0])")
        assert classes == [f"s{at}" for at in range(len(names))]


def test_the_report_prints_on_white_within_the_width_of_a_page(browser, folder, names):
    page = opened(browser, folder)
    # A4, less the page's margins.
    page.set_viewport_size({"width": 688, "height": 1000})
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate(FLAWS, 7) == []
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.locator("thead").first.is_visible() and page.locator(".facts").first.is_visible()
    sheets = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
    assert 2 <= sheets <= 4 + len(names)


def test_each_saved_chart_stands_by_itself(browser, folder):
    page, texts = browser.new_page(), {}
    for chart in (folder / "charts").iterdir():
        page.goto(chart.as_uri())
        assert page.evaluate("document.documentElement.tagName") == "svg", chart
        assert page.evaluate(FLAWS, 11) == [], chart
        texts[chart.name] = " ".join(page.locator("text").all_text_contents())
        assert "Measured by vramceil" in texts[chart.name] and "WGSL" in texts[chart.name]
    sustained = next(text for name, text in texts.items() if "sustained" in name)
    for words in ["power, W", "clock, MHz", "throttled: the driver held the clock down"]:
        assert words in sustained


@pytest.mark.parametrize("file", RESULTS, ids=lambda path: path.name)
def test_pandas_reads_figures_as_numbers(file):
    rows = pandas.read_csv(file)
    ends = ("bytes", "_ns", "flops", "gbps", "_s", "_share", "_lanes")
    figures = [name for name in rows if name.endswith(ends)] + ["batch", "seq", "hidden", "layers"]
    assert len(figures) > 30
    assert [name for name in figures if not pandas.api.types.is_numeric_dtype(rows[name])] == []
    assert rows["tuned"].dtype == bool
