"""The library and the command line, on the bundled miniature."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from damage import damaged_json, memory_cap, works_or_names
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file

from ivcot_core import IVCoTError
from ivcot_core.cli import main
from ivcot_core.loading.catalog import DEMO_REASONER_FOLDER, MAGVITV2, REASONERS
from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.branches import Branches, RefreshedBranches
from ivcot_core.reasoning.decoding import Decoded
from ivcot_core.reasoning.figure import unmasking_figure
from ivcot_core.reasoning.models import chat
from ivcot_core.reasoning.sheet import ranking_sheet

HOW_MANY = "How many red circles are there?"
QUICK = {"length": 16, "steps": 4}


def test_it_reasons_and_then_answers(reasoner, circles):
    steps = []
    reply = reasoner.ask(circles[3], HOW_MANY, length=64, steps=32, block=64, progress=lambda *at: steps.append(at))
    assert (reply.reasoning, reply.answer) == ("I see three red circles.", "three")
    assert len(reply.tokens) == len(reply.commit_steps) == 64
    assert steps == [(step, 32) for step in range(1, 33)]


@pytest.mark.parametrize("size", [(64, 32), (128, 64)])
def test_the_fast_preset_gives_the_same_reply_in_a_third_of_the_passes(reasoner, circles, size):
    (length, steps), progress = size, []
    for count, word in ((2, "two"), (3, "three")):
        standard = reasoner.ask(circles[count], HOW_MANY, length=length, steps=steps)
        options = {"length": length, "steps": steps, "preset": "fast", "progress": lambda *at: progress.append(at)}
        fast = reasoner.ask(circles[count], HOW_MANY, **options)
        assert (standard.answer, standard.cut_off, standard.notes) == (word, False, [])
        assert (fast.text, fast.steps <= steps / 3, progress[-1]) == (standard.text, True, (steps, steps))


def test_words_after_the_end_of_the_turn_are_no_part_of_the_reply(reasoner, circles, monkeypatch):
    words = reasoner.network.chat
    tokens = [*words.spell("Answer: three"), words.end_of_turn, words.end_of_text, *words.spell(" three Answer")]
    decoded = Decoded(tokens, [0] * len(tokens), None, [])
    monkeypatch.setattr("ivcot_core.reasoning.reasoner.decode", lambda *_: decoded)
    reply = reasoner.ask(circles[3], HOW_MANY, length=len(tokens), steps=1)
    assert (reply.text, reply.answer, reply.tokens, len(reply.pieces)) == (
        "Answer: three",
        "three",
        tokens,
        len(tokens),
    )


def test_a_reply_with_too_little_room_is_cut_off(reasoner, circles, tmp_path, capsys):
    circles[3].save(file := tmp_path / "three.png")
    main(["ask", str(file), HOW_MANY, "--length", "8", "--steps", "4", "--json", "--device", "cpu"])
    printed, warned = capsys.readouterr()
    assert (json.loads(printed)["cut_off"], json.loads(printed)["answer"]) == (True, "")
    assert "cut off at 8 tokens, before its answer. Raise length." in warned


@torch.no_grad()
def test_reused_keys_and_values_are_those_of_a_whole_pass_and_are_refreshed(reasoner):
    network, generator, lengths = reasoner.network, torch.Generator().manual_seed(0), []
    prompt = torch.stack([network.backbone.embed(ids) for ids in torch.randint(9, 99, (2, 20), generator=generator)])
    first, later, positions = *torch.randint(9, 99, (2, 6), generator=generator), torch.tensor([1, 4])
    exact, reusing = Branches(network, prompt, prefix_cache=False), RefreshedBranches(network, prompt)
    with network.backbone.register_forward_pre_hook(lambda _, given: lengths.append(given[0].shape[1])):
        logits = [reusing(tokens, positions) for tokens in [first] * 8 + [later]]
    assert lengths == [26, *[6] * 7, 26]
    torch.testing.assert_close(logits[7], exact(first, positions), atol=1e-3, rtol=0)
    assert torch.equal(logits[8], exact(later, positions))


def test_mmada_says_what_it_cut_and_ranks_the_whole_picture(reference):
    mmada = Reasoner.load(reference / "dmllm" / "mmada" / "model", device="cpu")
    plain = Image.new("RGB", (1344, 768), "white")
    (marked := plain.copy()).paste("red", (0, 200, 250, 500))
    reply = mmada.ask(seen := mmada.look(marked), "Why?", length=2, steps=2, preset="fast")
    assert "middle 768 x 768 of this 1344 x 768 picture, and not the 288 px at the left and right" in reply.notes[-1]
    without, with_it, from_seen = mmada.match([plain, marked, seen], "a red square")
    assert without != with_it == from_seen


def test_a_ranking_says_what_failed_and_when_nothing_matches(reasoner, circles):
    pictures = [circles[2], circles[4], circles[1]]
    ranking = reasoner.rank(pictures, "four red circles")
    assert [candidate.score for candidate in ranking.candidates] == reasoner.match(pictures, "four red circles")
    assert [fault for _, fault in ranking.candidates] == ["I see two red circles.", "", "I see one red circle."]
    assert (ranking.matches, ranking.summary) == ([1], "Picture 2 is the best. 1 of 3 matches.")
    missed = reasoner.rank(pictures, "five blue squares")
    assert not missed.matched and str(missed).startswith("No picture matches") and "best" not in str(missed)
    assert reasoner.rank(pictures, "five blue squares", threshold=0).matched
    for given_pictures, threshold, message in (([], 0.5, "no pictures"), (pictures, 2, "threshold must be")):
        with pytest.raises(IVCoTError, match=message):
            reasoner.rank(given_pictures, "a circle", threshold=threshold)


def test_explaining_is_left_to_small_models_and_reports_progress(reasoner, circles, monkeypatch):
    calls, pictures = [], [circles[2], Image.new("RGB", (64, 64), "white")]
    ranking = reasoner.rank(pictures, "a blue square", progress=lambda *at: calls.append(at))
    assert ranking.candidates[1].fault == "Cannot tell. I see an empty page." and calls[0] == (0, 2)
    monkeypatch.setattr("ivcot_core.reasoning.reasoner._SMALL_MODEL", 0)
    assert [fault for _, fault in reasoner.rank(pictures, "a blue square").candidates] == ["", "Cannot tell."]
    assert reasoner.rank(pictures, "a blue square", explain=True) == ranking


def test_match_finds_the_picture_of_each_prompt(reasoner, circles):
    for count in circles:
        chances = reasoner.match(list(circles.values()), f"A photo of {count} red circle{'s' * (count > 1)}.")
        assert (np.argmax(chances) + 1, max(chances) > 0.5) == (count, True)


@pytest.mark.parametrize(("options", "branches"), [({}, 2), ({"guidance": 0}, 1), ({"guidance": 0, "pdm": True}, 2)])
def test_no_work_is_done_twice_or_for_nothing(reasoner, circles, options, branches):
    network, calls = reasoner.network, {"tower": [], "backbone": [], "backbone.head": []}
    hooks = [
        network.get_submodule(name).register_forward_pre_hook(lambda _, given, log=log: log.append(given[0].shape[:2]))
        for name, log in calls.items()
    ]
    reasoner.ask(circles[2], HOW_MANY, schedule="uniform", **QUICK, **options)
    for hook in hooks:
        hook.remove()
    assert len(calls["tower"]) == 1
    assert calls["backbone"][1:] == [(branches, 16)] * 4
    assert calls["backbone.head"] == [(branches, undecided) for undecided in (16, 12, 8, 4)]


@pytest.mark.parametrize("options", [{"fp8": True}, {"int8": True}, {"dtype": torch.bfloat16}])
def test_lower_precisions_give_the_same_answer(circles, options):
    small = Reasoner.load("demo", device="cpu", **options)
    assert small.network.backbone.llama.layers[0].mlp.up_proj.weight.dtype.itemsize == (2 if "dtype" in options else 1)
    assert small.ask(circles[4], HOW_MANY, **QUICK).answer == "four"


def test_offloading_changes_no_reply(reasoner, circles):
    offloaded = Reasoner.load("demo", device="cpu", offload=True)
    assert offloaded.ask(circles[4], HOW_MANY, **QUICK) == reasoner.ask(circles[4], HOW_MANY, **QUICK)


def test_damaged_weights_give_no_ranking(circles):
    damaged = Reasoner.load("demo", device="cpu")
    damaged.network.backbone.llama.norm.weight[0] = torch.nan
    with pytest.raises(IVCoTError, match="not numbers"):
        damaged.match(circles[1], "a circle")


@given(st.data())
def test_an_odd_config_answers_or_is_refused(open_folder, tmp_path_factory, circles, data):
    folder = shutil.copytree(open_folder, tmp_path_factory.getbasetemp() / "odd", dirs_exist_ok=True)
    config = data.draw(damaged_json(json.loads((folder / "config.json").read_text())))
    (folder / "config.json").write_text(json.dumps(config))
    with memory_cap(1 << 30), works_or_names(str(folder), "config sets", "reads at most", "not numbers"):
        assert Reasoner.load(folder, device="cpu").ask(circles[1], HOW_MANY, **QUICK).steps == 4


@pytest.mark.parametrize("offload", [False, True])
def test_on_a_gpu(circles, cuda, offload):
    reasoner = Reasoner.load("demo", device=cuda, offload=offload)
    assert reasoner.network.backbone.llama.layers[0].mlp.up_proj.weight.is_cuda != offload
    assert reasoner.ask(circles[4], HOW_MANY, pdm=True).answer == "four"
    assert np.argmax(reasoner.match([circles[1], circles[2]], "two red circles")) == 1


def test_pictures_are_read_as_a_viewer_shows_them(reasoner, circles, tmp_path):
    def same(stored, viewed):
        return torch.equal(reasoner.look(stored).embeds, reasoner.look(viewed).embeds)

    upright, exif = circles[3].crop((0, 0, 64, 40)), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    assert same(tmp_path / "turned.png", upright)
    assert same(Image.open(tmp_path / "turned.png"), upright)
    assert same(Image.new("RGBA", (64, 64)), Image.new("RGB", (64, 64), "white"))
    grey = upright.convert("L")
    assert same(grey, grey.convert("RGB"))
    assert same(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey)
    assert reasoner.ask(circles[3].resize((1000, 1000)), HOW_MANY, **QUICK).answer == "three"


@given(st.sampled_from([1, 2, 63, 700, 30000]), st.sampled_from([1, 3, 64, 300]), st.booleans())
def test_a_picture_of_any_proportions_can_be_asked(reasoner, long, short, tall):
    picture = Image.new("L", (short, long) if tall else (long, short))
    assert 0 <= reasoner.match([picture], "a circle")[0] <= 1


@given(st.lists(st.sampled_from([chat.MASK, chat.END_OF_TURN, chat.HEADER_START, "<image>", "{question}"]) | st.text()))
def test_a_question_stays_text(reasoner, parts):
    tokenizer, text = reasoner.network.chat, "".join(parts)
    assert "".join(tokenizer.pieces(tokenizer.spell(text))) == text


def test_bad_questions_and_pictures_name_their_cause(reasoner, open_reasoner, circles, tmp_path):
    (tmp_path / "notes.png").write_text("not a picture")
    circles[1].save(whole := io.BytesIO(), "PNG")
    for asked, picture, question, message in [
        (reasoner, circles[1], " \n", "question is empty"),
        (reasoner, circles[1], "Is the cat asleep?", "miniature.*How many red circles.*mmada"),
        (reasoner, tmp_path / "notes.png", HOW_MANY, "notes.png is damaged"),
        (reasoner, Image.open(io.BytesIO(whole.getvalue()[:200])), HOW_MANY, "picture is damaged"),
        (reasoner, Image.new("RGB", (0, 5)), HOW_MANY, "picture is empty"),
        (open_reasoner, circles[1], "why " * 10**6, "the limit is 100,000"),
        (open_reasoner, circles[1], "?!" * 1500, "at most 2,048 tokens, and this needs 3,0.. for the question"),
        (open_reasoner, circles[1], "?!" * 980, "17 for the picture"),
        (open_reasoner, circles[1], "why \ud800", "broken character"),
    ]:
        with pytest.raises(IVCoTError, match=message):
            asked.ask(picture, question)


def test_loading_is_strict(open_folder, tmp_path):
    folder = shutil.copytree(open_folder, tmp_path / "model")
    weights, config = load_file(open_folder / "model.safetensors"), json.loads((folder / "config.json").read_text())
    for changed, message in [
        ({name: w for name, w in weights.items() if "ln_f" not in name}, "1 missing"),
        (weights | {"model.extra": torch.ones(1)}, r"1 unexpected \(such as model.extra"),
    ]:
        save_file(changed, folder / "model.safetensors")
        with pytest.raises(IVCoTError, match=message):
            Reasoner.load(folder)
    for changed, message in [
        (config | {"alibi": True}, "sets alibi to True"),
        (config | {"n_layers": 10**9}, "the limit is 256 layers"),
        (config | {"d_model": 10**7}, "of the wrong shape"),
        ({}, "neither MMaDA nor LaViDa"),
    ]:
        (folder / "config.json").write_text(json.dumps(changed))
        with pytest.raises(IVCoTError, match=message):
            Reasoner.load(folder)
    with pytest.raises(IVCoTError, match="There is no reasoner mmada"):
        Reasoner.load("mmada")


def test_a_download_is_announced_first_and_made_once(hub, reference, tmp_path, capsys):
    hub_id = REASONERS["mmada-8b-mixcot"].hub_id
    hub.publish(hub_id, reference / "dmllm" / "mmada" / "model")
    hub.publish(MAGVITV2, reference / "dmllm" / "mmada" / "magvitv2")
    Reasoner.load("mmada-8b-mixcot", models_dir=tmp_path, device="cpu")
    printed, downloads = capsys.readouterr().err, len(hub.downloads)
    assert printed.index(f"Downloading 4 MB of {hub_id}") < printed.index(f"Downloading 2 MB of {MAGVITV2}")
    Reasoner.load("mmada-8b-mixcot", models_dir=tmp_path, device="cpu")
    assert (len(hub.downloads), capsys.readouterr().err) == (downloads, "")


def test_the_command_line_asks_and_picks_as_the_library_does(reasoner, circles, tmp_path, capsys):
    files = [str(tmp_path / f"{count}.png") for count in circles]
    for file, picture in zip(files, circles.values(), strict=True):
        picture.save(file)
    ask = ["ask", files[1], HOW_MANY, "--device", "cpu", "--figure", str(tmp_path / "order.png")]
    main([*ask, "--json", "--length", "32", "--steps", "8", "--block", "16", "--score", "margin"])
    printed = json.loads(capsys.readouterr().out)
    reply = reasoner.ask(circles[2], HOW_MANY, length=32, steps=8, block=16, score="margin", pdm=True, think=True)
    assert (printed["answer"], printed["commit_steps"], printed["pdm"]) == ("two", reply.commit_steps, reply.pdm)
    assert Image.open(tmp_path / "order.png").tobytes() == unmasking_figure(reply).tobytes()
    with pytest.raises(SystemExit, match=r"order\.png already exists"):
        main(ask)
    main(["pick", "four red circles", *files, "--device", "cpu"])
    assert capsys.readouterr().out.splitlines()[0].split("\t")[1] == files[3]
    main(["pick", "two blue squares", *files, "--device", "cpu", "--json", "--figure", str(tmp_path / "sheet.png")])
    printed, ranking = json.loads(capsys.readouterr().out), reasoner.rank(files, "two blue squares")
    assert not printed["matched"]
    assert {row["file"]: row["fault"] for row in printed["pictures"]}[files[2]] == "I see three red circles."
    assert Image.open(tmp_path / "sheet.png").tobytes() == ranking_sheet(ranking, files).tobytes()


def test_reasoning_imports_nothing_of_the_generator():
    generator = {"diffusers", "ivcot_core.model.network"}
    code = f"import sys, ivcot_core.reasoning.reasoner; assert not {generator} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=DEMO_REASONER_FOLDER.parents[2], check=True)
