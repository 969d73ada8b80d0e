"""How quickly the web page searches, scrolls and draws its map, in a very large library.

python benchmarks/web.py SCRATCH SIZE

It uses the library that scale.py has made with these arguments, and needs Playwright and Chromium.
"""

import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from harness import BIN, print_row, run_daemon, wait_for_status

CONFIG = "rescan_seconds = 100000"
REPEAT_COUNT = 20
# A measurement ends after the frame that shows the result has been rendered.
HELPER_SCRIPT = """
window.waitForFrame = () =>
    new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
window.measureAction = async (action, isRendered) => {
    const startTime = performance.now();
    action();
    do await waitForFrame(); while (!isRendered());
    return performance.now() - startTime;
};
window.isListLoaded = () => document.querySelector('.tracks[aria-busy="false"]');
window.measureFrames = async (count, step) => {
    const times = [];
    let previous = await new Promise(requestAnimationFrame);
    for (let n = 0; n < count; n++) {
        step(n);
        const now = await new Promise(requestAnimationFrame);
        times.push(now - previous);
        previous = now;
    }
    return times;
};
"""
SEARCH_SCRIPT = """text => measureAction(() => {
    const input = document.querySelector("#query");
    input.value = text;
    input.dispatchEvent(new Event("input", {bubbles: true}));
}, isListLoaded)"""
SIMILAR_SCRIPT = """() => measureAction(
    () => document.querySelectorAll(".tracks .like")[5].click(), isListLoaded)"""
SCROLL_SCRIPT = "() => measureFrames(1500, () => document.querySelector('.panel').scrollBy(0, 120))"
ZOOM_SCRIPT = """() => measureFrames(120, n => document.querySelector("#plot").dispatchEvent(
    new WheelEvent("wheel", {clientX: 900, clientY: 360, deltaY: n % 60 < 30 ? -30 : 30})))"""


def print_percentiles(name, milliseconds):
    print_row(name, *(f"{value:.0f} ms" for value in np.percentile(milliseconds, [50, 95, 100])))


def measure_page(page, url, tags):
    page.add_init_script(HELPER_SCRIPT)
    page.goto(url)
    page.wait_for_selector("#captions", timeout=600_000)
    print_row("", "Median", "95th percentile", "Slowest")
    print_row(*["---"] * 4)
    queries = {
        "Search by a tag": tags[:REPEAT_COUNT],
        "Search by two tags": [
            f"{first} -{second}" for first, second in pairwise(tags[: REPEAT_COUNT + 1])
        ],
        "Search by name": [f"artist {number}" for number in range(1, REPEAT_COUNT + 1)],
    }
    for name, texts in queries.items():
        print_percentiles(name, [page.evaluate(SEARCH_SCRIPT, text) for text in texts])
    print_percentiles(
        "More like this", [page.evaluate(SIMILAR_SCRIPT) for _ in range(REPEAT_COUNT)]
    )
    page.goto(url)
    page.wait_for_selector("#captions", timeout=600_000)
    print_percentiles("A frame while scrolling a long list", page.evaluate(SCROLL_SCRIPT))
    print_percentiles("A frame while zooming the map", page.evaluate(ZOOM_SCRIPT))


def main(scratch_directory):
    with run_daemon(scratch_directory / "music", scratch=scratch_directory, config=CONFIG) as (
        _,
        client,
    ):
        wait_for_status(client)
        tags = [entry["tag"] for entry in client.tags() if entry["examples"]]
        options = ["--endpoint", client.endpoint, "web", "--no-browser", "--port", "0"]
        server = subprocess.Popen([BIN / "timbrel", *options], stdout=subprocess.PIPE, text=True)
        try:
            with sync_playwright() as driver:
                executable = shutil.which("chromium") or shutil.which("chromium-browser")
                browser = driver.chromium.launch(executable_path=executable, args=["--disable-gpu"])
                measure_page(browser.new_page(), server.stdout.readline().strip(), tags)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    if len(sys.argv) != 3 or not (scratch_directory := Path(*sys.argv[1:]).resolve()).is_dir():
        sys.exit(__doc__)
    main(scratch_directory)
