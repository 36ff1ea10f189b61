"""The bundled reasoner on drawings unlike its training pages, and the recipe that makes it."""

from dataclasses import replace
from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from safetensors.torch import load_file

from ivcot_core.loading.catalog import DEMO_REASONER_FOLDER
from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.branches import Branches
from train.demo.reasoner.build import ReasonerEffort, build_reasoner
from train.demo.reasoner.language_model import _layout, _reply_places
from train.demo.reasoner.pages import random_page
from train.demo.scores.reasoner import declines, mirrored_pair, run_trials
from train.demo.scores.reasoner_drawings import OUTSIDE_ITS_WORLD
from train.demo.shapes.questions import DECLINE, TOPICS, match
from train.demo.shapes.scenes import Figure, Kind
from train.demo.shapes.sights import Sight

HOW_MANY = "How many circles are in the image?"


def row_of_circles(count, size=(800, 600), colour="red"):
    page = Image.new("RGB", size, "white")
    for place in range(1, count + 1):
        ImageDraw.Draw(page).circle((size[0] * place / (count + 1), size[1] / 2), min(size) / 14, colour)
    return page


def test_it_is_small_and_answers_unseen_drawings(reasoner):
    assert sum(file.stat().st_size for file in DEMO_REASONER_FOLDER.iterdir()) <= 10e6
    assert sum(trial.answered for trial in run_trials(reasoner, 50, seed=1)) >= 45


def test_it_tells_a_pair_from_its_mirror_image(reasoner):
    answers, scores = zip(*(mirrored_pair(reasoner, Random(seed)) for seed in range(10)), strict=True)
    assert min(sum(answers), sum(scores)) >= 9


def test_it_declines_what_it_does_not_know(reasoner):
    rng = Random(1)
    assert sum(declines(reasoner, make(rng), rng) for make in [*OUTSIDE_ITS_WORLD.values()] * 5) >= 27


@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (row_of_circles(0), "an empty page"),
        (row_of_circles(6), "too many shapes"),
        (row_of_circles(1, colour="black"), "an unknown colour"),
    ],
)
def test_it_says_why_it_cannot_tell(reasoner, picture, reason):
    assert reasoner.ask(picture, HOW_MANY).text == f"I see {reason}. Answer: {reasoner.network.decline}"
    assert reasoner.match(picture, "a green circle")[0] < 0.1


@pytest.mark.parametrize(("size", "length"), [((800, 600), 64), ((1280, 720), 128), ((600, 2000), 256)])
def test_any_page_and_length_give_a_clean_reply(reasoner, size, length):
    reply = reasoner.ask(row_of_circles(3, size), HOW_MANY, length=length, steps=length // 2)
    assert reply.text == "I see three red circles. Answer: three"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Are there red circles?", "yes"),
        ("Are there three squares?", "no"),
        ("How many shapes can you see in this picture?", "two"),
        ("What colour is the square?", "blue"),
        ("What shape is the blue one?", "square"),
        ("Does it show a red circle?", "yes"),
        ("Does it show a red circle above a blue square?", "yes"),
        ("Does it show a red circle below a blue square?", "no"),
        ("Is the square under the circle?", "yes"),
    ],
)
def test_natural_questions(reasoner, question, answer):
    page = ImageOps.expand(row_of_circles(1, (400, 400)), (0, 0, 0, 300), "white")
    page.paste("blue", (180, 500, 240, 560))
    reply = reasoner.ask(page, question)
    assert (reply.reasoning, reply.answer) == ("I see one blue square below one red circle.", answer)


@given(st.integers(0, 2**32))
def test_every_training_question_can_be_asked(reasoner, seed):
    sight = random_page(rng := Random(seed))
    assert all(reasoner.network.defaults.vocabulary.knows(topic(sight, rng).text) for topic in TOPICS.values())
    assert reasoner.network.decline == DECLINE


def test_training_labels_follow_the_direction():
    figures = [Figure(Kind("red", "circle"), 30, 10, 8), Figure(Kind("blue", "square"), 30, 50, 8)]
    questions = [match(Sight(None, figures), Random(seed)) for seed in range(2000)]
    for relation, answer in (("above", "yes"), ("below", "no"), ("to the left of", "no")):
        assert {q.answer for q in questions if f"red circle {relation} a blue square" in q.text} == {answer}


def test_one_padded_training_pass_computes_what_decoding_does(reasoner):
    network, prompt, reply = reasoner.network, torch.arange(10, 20), torch.arange(30, 66)
    embed = network.backbone.embed
    positions, bias = _layout(7, torch.tensor([[17, 18, 19, -1]]), *_reply_places(torch.tensor([36])))
    embeds = embed(torch.cat([prompt, torch.tensor([0]), reply]))[None]
    states = network.backbone.llama(inputs_embeds=embeds, position_ids=positions, attention_mask=bias)[0]
    decoded = Branches(network, embed(prompt)[None], prefix_cache=True)(reply, torch.arange(36))
    torch.testing.assert_close(network.logits(states[:, -36:]), decoded, atol=1e-3, rtol=0)


def test_the_recipe_builds_a_miniature_and_resumes_to_the_same_one(tmp_path):
    effort = replace(ReasonerEffort().scaled(0), tower_pages=8, language_pages=8, language_steps=2)
    weights = build_reasoner(tmp_path, effort) / "model.safetensors"
    first = load_file(weights)
    weights.unlink()
    torch.testing.assert_close(load_file(build_reasoner(tmp_path, effort) / weights.name), first, atol=0, rtol=0)
    assert Reasoner.load(weights.parent, device="cpu").ask(row_of_circles(1), HOW_MANY, length=16, steps=4).steps == 4
