"""What the nodes show on themselves in the real frontend, and whose run it belongs to."""

from itertools import combinations

import pytest
from comfy_server import ROOT, workflow
from frontend import open_workflow, run, set_widget, shoot
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

WIDGET_VALUES = "() => Object.fromEntries(app.graph.serialize().nodes.map(node => [node.id, node.widgets_values]))"
ADD_LOADER = """() => {
    const loader = app.graph.add(LiteGraph.createNode('IVCoTLoadQueries'))
    app.graph.getNodeById(1).connect(1, loader, 0)
    for (const slot of [0, 1]) loader.connect(slot, app.graph.getNodeById(3), slot + 1)
    return loader.id
}"""


def texts(page):
    return page.locator(".ivcot-text:visible")


def switch_to(page, name):
    page.locator(".workflow-tab", has_text=name).last.click()


def test_a_message_stands_on_its_node_as_text_with_the_action_first_until_the_next_run(page):
    open_workflow(page, "text_to_image")
    height = page.evaluate("app.graph.getNodeById(2).size[1] = 120")
    set_widget(page, 2, "prompt", "a<b and b>c")
    run(page, "execution_error")
    message = page.locator(".ivcot-error")
    expect(message).to_contain_text("a<b")
    assert message.inner_text().startswith("For any other prompt choose openuni")
    page.wait_for_function(f"app.graph.getNodeById(2).size[1] > {height}")
    assert page.evaluate(WIDGET_VALUES)["2"] == ["a<b and b>c"]
    shoot(page, "message")
    set_widget(page, 2, "prompt", "a red circle")
    run(page)
    expect(message).to_have_count(0)
    assert page.evaluate("app.graph.getNodeById(2).size[1]") == height


def test_a_stock_node_shows_our_message_even_when_collapsed(page):
    open_workflow(page, "stock_ksampler")
    page.evaluate("""() => {
        const empty = app.graph.add(LiteGraph.createNode('EmptyLatentImage'))
        empty.connect(0, app.graph.getNodeById(5), 0)
    }""")
    run(page, "execution_error")
    expect(page.locator(".ivcot-error:visible")).to_contain_text("These latents have 4 channels")


def test_a_failed_load_takes_the_place_of_the_summary_which_a_cached_run_brings_back(page, server):
    (damaged := server.base / "models" / "ivcot" / "cut short.safetensors").write_bytes(b"x")
    open_workflow(page, "text_to_image")
    for model, outcome, text in (("demo", "success", "miniature"), (damaged.name, "error", "again")) * 2:
        set_widget(page, 1, "model", model)
        run(page, f"execution_{outcome}")
        expect(texts(page)).to_contain_text([text])
        expect(texts(page)).to_have_count(1)
    damaged.unlink()


def test_text_stays_with_its_tab_and_its_client(page, server):
    open_workflow(page, "morph")
    page.set_input_files("#comfy-file-input", ROOT / "workflows" / "save_queries.json")
    page.wait_for_function("app.extensionManager.workflow.activeWorkflow.filename.includes('save_queries')")
    page.evaluate("""() => {
        const other = app.extensionManager.workflow.openWorkflows.findLast(tab => tab.filename.includes('morph'))
        const queuePrompt = app.api.queuePrompt
        app.api.queuePrompt = (...given) => {
            app.api.queuePrompt = queuePrompt
            app.loadGraphData(other.activeState, true, true, other)
            return queuePrompt.apply(app.api, given)
        }
    }""")  # the user turns to another tab as soon as the run is queued
    run(page)
    page.wait_for_function("app.graph.getNodeById(4)?.type == 'IVCoTMorphPlans'")
    expect(texts(page)).to_have_count(0)
    switch_to(page, "save_queries")
    expect(texts(page)).to_have_count(2)
    mine = texts(page).all_inner_texts()
    theirs = workflow("save_queries")
    theirs["1"]["inputs"]["model"], theirs["6"]["inputs"]["filename_prefix"] = "demo-base", "theirs"
    assert server.run(theirs).texts
    assert texts(page).all_inner_texts() == mine


def test_a_refused_question_does_not_keep_the_old_answer(page):
    graph = open_workflow(page, "ask")
    (asking,) = (name for name, node in graph.items() if node["class_type"] == "IVCoTAsk")
    run(page)
    expect(answer := texts(page).filter(has_text="answer")).not_to_have_count(0)
    expect(pictures := page.locator(".ivcot-pictures img")).to_have_count(2)
    old = answer.last.inner_text()
    set_widget(page, asking, "question", "")
    run(page, "execution_error")
    expect(page.locator(".ivcot-error")).to_contain_text("The question is empty")
    assert old not in texts(page).all_inner_texts()
    expect(pictures).to_have_count(1)  # the picture that was asked about, and not the figure of the old reply


@pytest.mark.parametrize(("name", "count", "least"), [("text_to_image", 1, 350), ("morph", 6, 140)])
def test_pictures_are_large_and_apart(page, name, count, least):
    open_workflow(page, name)
    run(page)
    expect(pictures := page.locator(".ivcot-pictures img")).to_have_count(count)
    page.wait_for_function("document.querySelector('.ivcot-pictures[style*=columns]')")
    boxes = [picture.bounding_box() for picture in pictures.all()]
    assert min(box["width"] for box in boxes) >= least
    assert all(max(abs(a[k] - b[k]) for k in "xy") > a["width"] + 4 for a, b in combinations(boxes, 2))


def test_queries_are_downloaded_and_uploaded_in_the_page(page, server, tmp_path):
    open_workflow(page, "save_queries")
    set_widget(page, 6, "filename_prefix", "a&b/é #1")
    run(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download output/a&b/é #1_00001_.queries").click()
    download.value.save_as(file := tmp_path / "from a friend.queries")
    assert file.read_bytes() == (server.base / "output" / "a&b" / "é #1_00001_.queries").read_bytes()
    (taken := server.base / "input" / file.name).write_bytes(b"another file")
    loader = f"app.graph.getNodeById({page.evaluate(ADD_LOADER)!r})"
    with page.expect_file_chooser() as chooser:
        page.evaluate(f"{loader}.widgets.at(-1).callback()")
    chooser.value.set_files(file)
    page.wait_for_function(f"{loader}.widgets[0].value == 'from a friend (1).queries [input]'")
    run(page)
    assert taken.read_bytes() == b"another file"


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("prompt", "Encode Cascade"),
        ("text encode", "Encode Cascade"),
        ("openuni", "Load IV-CoT"),
        ("scribble", "Layout from Drawing"),
    ],
)
def test_the_search_finds_our_nodes_by_the_fields_words(page, words, name):
    page.evaluate("app.extensionManager.command.execute('Workspace.SearchBox.Toggle')")
    (dialog := page.get_by_role("dialog")).get_by_role("combobox").fill(words)
    expect(dialog.get_by_role("option").filter(has_text=name).first).to_be_attached()
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
