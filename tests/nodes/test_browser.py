"""Every shipped workflow in ComfyUI's real frontend."""

import json
from itertools import combinations

import pytest
from comfy_server import ROOT, workflow
from frontend import graph_after, open_workflow, run, set_widget, shoot

NAMES = sorted(path.stem for path in (ROOT / "workflows").glob("*.json"))
TEACHING_TIMEOUT = 280_000
IN_VIEW = "() => [...app.canvas.ds.visible_area]"
BOXES = "() => app.graph.nodes.map(node => [node.title, [...node.getBounding()]])"


def teach_briefly(page):
    """The page shows the time left, and then lists the result with no need to press R."""
    set_widget(page, 1, "effort", 0.01)
    page.get_by_test_id("queue-button").click()
    page.get_by_text("min left").wait_for(timeout=TEACHING_TIMEOUT)
    shoot(page, "teaching")
    assert page.wait_for_function("window.outcome", timeout=TEACHING_TIMEOUT).json_value()[0] == "execution_success"
    page.wait_for_function("LiteGraph.createNode('IVCoTLoad').widgets[0].options.values.includes('plans.safetensors')")


def overlap(a, b):
    return all(a[axis] < b[axis] + b[axis + 2] and b[axis] < a[axis] + a[axis + 2] for axis in (0, 1))


def within(inner, outer):
    return all(outer[axis] <= inner[axis] <= outer[axis] + outer[axis + 2] - inner[axis + 2] for axis in (0, 1))


@pytest.mark.parametrize("name", NAMES)
def test_a_workflow_equals_its_twin_runs_and_is_tidy(page, request, name):
    if name.startswith("openuni"):
        request.getfixturevalue("placed_openuni")
        request.getfixturevalue("placed_judge")
    assert open_workflow(page, name) == workflow(name)
    (teach_briefly if name == "teach" else run)(page)
    shoot(page, name)
    assert page.evaluate("app.graph.nodes.filter(node => node.has_errors).map(node => node.title)") == []
    assert not page.get_by_role("dialog").count()

    saved, boxes = json.loads((ROOT / "workflows" / f"{name}.json").read_bytes()), page.evaluate(BOXES)
    assert "What to try" in dict(boxes)
    assert [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if overlap(first, second)] == []
    assert [title for title, box in boxes if not any(within(box, g["bounding"]) for g in saved["groups"])] == []
    assert all(within(box, page.evaluate(IN_VIEW)) for _, box in boxes)
    left = {node["id"]: node["pos"][0] for node in saved["nodes"]}
    assert all(left[source] <= left[target] for _, source, _, target, *_ in saved["links"])


def test_a_saved_picture_dropped_on_the_canvas_restores_its_graph(page, server):
    expected = open_workflow(page, "swap")
    run(page)
    picture = max((server.base / "output" / "ivcot").glob("plan_a_look_b*.png"))
    drop = """bytes => {
        const dataTransfer = new DataTransfer()
        dataTransfer.items.add(new File([new Uint8Array(bytes)], 'picture.png', {type: 'image/png'}))
        const event = new DragEvent('drop', {dataTransfer, bubbles: true, clientX: 900, clientY: 900})
        app.canvas.canvas.dispatchEvent(event)
    }"""
    assert graph_after(page, lambda: page.evaluate(drop, list(picture.read_bytes()))) == expected


def test_the_template_browser_shows_every_thumbnail(page):
    page.evaluate("app.extensionManager.command.execute('Comfy.BrowseTemplates')")
    page.get_by_role("dialog").get_by_text("ComfyUI-IV-CoT").first.click()
    for name in NAMES:
        (card := page.get_by_test_id(f"template-workflow-{name}")).scroll_into_view_if_needed()
        thumbnail = card.locator("img[src^='blob:']")  # what stands in for a missing one has an ordinary address
        assert thumbnail.evaluate("image => image.decode().then(() => image.naturalWidth)") == 320
    shoot(page, "templates")
    page.keyboard.press("Escape")
