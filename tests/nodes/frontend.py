"""ComfyUI's real frontend in Chromium, on a laptop's screen. Screenshots go to $IVCOT_SCREENSHOTS, if that is set."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from comfy_server import ROOT
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SETTINGS = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, "Comfy.Graph.CanvasInfo": False}
LISTEN = """() => {
    for (const kind of ['execution_success', 'execution_error', 'execution_interrupted'])
        app.api.addEventListener(kind, event => window.outcome = [kind, event.detail.exception_message])
}"""


@contextmanager
def opened_page(server):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("chrome")):
        pytest.skip("Chromium is absent from the PATH")
    server.call("/api/settings", SETTINGS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(f"http://{server.address}/"), lambda route: route.abort())
        page.goto(f"http://{server.address}/")
        page.wait_for_function("window.LiteGraph?.registered_node_types?.IVCoTLoad && window.app?.graph?.nodes.length")
        page.evaluate(LISTEN)
        yield page
        browser.close()


def shoot(page, name):
    if folder := os.environ.get("IVCOT_SCREENSHOTS"):
        page.wait_for_timeout(1500)
        page.screenshot(path=Path(folder, f"{name}.png"))


def graph_after(page, opening):
    """What the frontend would send to the server, once `opening` has replaced the graph."""
    page.evaluate("() => { app.graph.clear(); window.outcome = null }")
    opening()
    page.wait_for_function("app.graph.nodes.length && !app.configuringGraph")
    return page.evaluate("async () => (await app.graphToPrompt()).output")


def open_workflow(page, name):
    return graph_after(page, lambda: page.set_input_files("#comfy-file-input", ROOT / "workflows" / f"{name}.json"))


def run(page, expected="execution_success"):
    page.evaluate("window.outcome = null")
    page.get_by_test_id("queue-button").click()
    assert page.wait_for_function("window.outcome").json_value()[0] == expected, page.evaluate("outcome")


def set_widget(page, node, name, value):
    script = "([node, name, value]) => { app.graph.getNodeById(node).widgets.find(w => w.name == name).value = value }"
    page.evaluate(script, [node, name, value])
