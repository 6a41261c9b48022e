"""Executes the manual's notebook, and looks at its report in Chromium."""

import shutil
import unittest

import nbclient
import nbformat
from playwright.sync_api import expect, sync_playwright
from support import TESTS, Sandbox

NOTEBOOK = TESTS.parents[1] / "docs/python.ipynb"


class Notebook(Sandbox):
    def test_it_runs_and_its_report_works_in_the_frame(self):
        notebook = nbformat.read(NOTEBOOK, as_version=4)
        nbclient.NotebookClient(notebook, timeout=600).execute()
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        printed = "".join(output.get("text", "") for output in outputs)
        self.assertRegex(printed, "cell line 14 in forward.* f64")
        pages = [output.get("data", {}).get("text/html", "") for output in outputs]
        self.assertNotIn("<progress", "".join(pages))
        report, comparison = (page for page in pages if page.startswith("<iframe"))
        path = self.folder / "notebook.html"
        path.write_text(f"<meta charset=utf-8>{report}{comparison}")

        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(path.as_uri())
            first, second = (page.frame_locator("iframe").nth(index) for index in (0, 1))
            expect(second.locator("h1")).to_be_visible()
            # The rows are made by the page's script, and the link must stay inside the frame.
            first.get_by_role("link", name="Ops", exact=True).click()
            expect(first.locator("#ops-table tbody tr").first).to_be_in_viewport()


if __name__ == "__main__":
    unittest.main()
