"""Drives report pages in headless Chromium. It needs `pip install playwright` and `chromium`:

cargo test -p opscope -p opscope-reports --features opscope-reports/browser-test browser

That test writes the pages, and runs this script with $PYTHON, or else python3.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

ROWS = "#ops-table tbody tr"


def sorts_and_filters(page: Page) -> None:
    rows, status = page.locator(ROWS), page.locator("#ops-status")
    expect(status).to_contain_text("64 ops")
    expect(rows.first).to_contain_text("tf.Conv2D")
    header = page.locator("#ops-table th", has_text="Type")
    for direction, first in [("ascending", "tf.AddV2"), ("descending", "tf.Relu")]:
        header.get_by_role("button").press("Enter")
        expect(header).to_have_attribute("aria-sort", direction)
        expect(rows.first).to_contain_text(first)
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(64)
    page.get_by_role("searchbox").fill("STAGE2 model.py:45")
    expect(rows).to_have_count(4)
    expect(status).to_contain_text("4 ops")


def zooms(page: Page) -> None:
    graph = page.locator("#flame-graph")
    stage, other = (graph.get_by_role("button", name=name) for name in ("stage2:", "stage3:"))
    expect(other).to_have_count(1)
    stage.click()
    expect(other).to_have_count(0)
    assert stage.evaluate("box => box.offsetWidth === box.parentNode.clientWidth")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#flame-status")).to_contain_text("block")
    page.keyboard.press("Escape")
    expect(other).to_have_count(1)
    page.get_by_role("button", name="Source line").click()
    expect(graph).to_contain_text("model.py:41")
    expect(graph).not_to_contain_text("layer.py")


def lands_on_the_op_that_advice_names(page: Page) -> None:
    page.locator(".insights").get_by_role("link", name="See the op").click()
    named = page.locator("tr.named")
    expect(named).to_contain_text("block0/Relu")
    expect(named.locator("td").first).to_be_in_viewport(ratio=1)


def labels_boxes_readably(page: Page) -> None:
    boxes = page.locator("#flame-graph button")
    expect(boxes.first).to_contain_text("all ops")
    assert not [label for label in boxes.all_inner_texts() if "…" in label and len(label) < 10]


def tells_rows_apart(page: Page) -> None:
    rows = page.locator("#roofline tbody tr")
    names = [" ".join(row.locator("td.name:visible").all_inner_texts()) for row in rows.all()]
    assert len(set(names)) == len(names) > 1, names


def shows_the_runtime_first(page: Page) -> None:
    expect(page.locator(".tile").first).to_contain_text("ONNX Runtime 1.0")
    expect(page.locator("#flame-status")).to_contain_text("in ONNX Runtime")
    page.get_by_role("button", name="opscope, as written").click()
    expect(page.locator("#flame-status")).to_contain_text("opscope's kernels")


def leads_back_to_its_batch(page: Page) -> None:
    expect(page).to_have_title("resnet[batch=8] · opscope")
    link = page.get_by_role("link", name="All jobs")
    assert link.evaluate("link => link.href") == Path(sys.argv[1], "index.html").resolve().as_uri()


def shows_names_as_text(page: Page) -> None:
    expect(page.locator(ROWS).first).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)


def shows_one_row(page: Page) -> None:
    expect(page.locator(ROWS)).to_have_count(1)


def finds_one_op_among_many(page: Page) -> None:
    expect(page.locator("#ops-status")).to_contain_text("100,000 ops")
    page.get_by_role("searchbox").fill("block24999/relu")
    shows_one_row(page)


CHECKS: list[tuple[str, Callable[[Page], None]]] = [
    ("network", sorts_and_filters),
    ("network", zooms),
    ("network", lands_on_the_op_that_advice_names),
    ("network", labels_boxes_readably),
    ("network", tells_rows_apart),
    ("runtime", shows_the_runtime_first),
    ("jobs/resnet/run-1/report", leads_back_to_its_batch),
    ("hostile", shows_names_as_text),
    ("single", shows_one_row),
    ("large", finds_one_op_among_many),
]


def drive(browser: Browser, file: Path, width: int, check: Callable[[Page], None]) -> None:
    page = browser.new_page(viewport={"width": width, "height": 800})
    problems: list[str] = []
    requests: list[str] = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    check(page)
    assert not problems, problems
    assert requests == [file.as_uri()], requests
    assert page.evaluate("document.documentElement.scrollWidth") <= width, "scrolls sideways"
    page.close()


def main() -> None:
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, check in CHECKS:
            for width in (1280, 375):
                print(f"{name} at {width}: {check.__name__}", flush=True)
                drive(browser, Path(sys.argv[1], f"{name}.html").resolve(), width, check)


if __name__ == "__main__":
    main()
