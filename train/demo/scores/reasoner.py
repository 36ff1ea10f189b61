"""The miniature on drawings unlike its training pages: its accuracy, and the paper's table 2 and figures 2 and 3."""

from collections.abc import Sequence
from itertools import cycle, islice
from random import Random
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ivcot_core.analysis.canvas import Colour, Plot
from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.reply import Reply

from ...evaluation.statistics import Rate, margin, table, with_interval
from ...evaluation.vqa.methods import decoding_options
from ..shapes.questions import DECLINE, TOPICS, rationale
from ..shapes.scenes import KINDS
from ..shapes.sights import Sight
from ..shapes.wordings import BRIEFLY
from .reasoner_drawings import OUTSIDE_ITS_WORLD, STYLES, draw, random_drawing, random_size, scatter

VARIANTS = ("confidence", "confidence+psp", "confidence+vrg", "confidence+psp+vrg")
_TOPICS = [topic for topic in TOPICS if topic != "description"]  # which has no answer
_PAGES = ("square page", "oblong page")
_COLOUR = (40, 60, 150)
_PANEL_WIDTH, _PANEL_HEIGHT, _GAP = 300, 190, 16


class Trial(NamedTuple):
    traits: tuple[str, ...]  # its topic, and its drawing's page and style
    reply: Reply
    answered: bool
    described: bool  # the rationale is right, word for word


def run_trials(reasoner: Reasoner, count: int, seed: int, **options: Any) -> list[Trial]:
    """One question for each drawing, taking the topics in turn."""
    rng, trials = Random(f"unseen {seed}"), []
    for topic in islice(cycle(_TOPICS), count):
        size, style = random_size(rng), rng.choice(("filled", *STYLES))
        sight = random_drawing(size, style, rng, count=2 if topic == "relation" else None)
        question = TOPICS[topic](sight, rng)
        reply = reasoner.ask(sight.picture, question.text, **options)
        traits = topic, _PAGES[size[0] != size[1]], style
        described = reply.reasoning == ("" if question.text.endswith(BRIEFLY) else rationale(sight))
        trials.append(Trial(traits, reply, reply.answer == question.answer, described))
    return trials


def mirrored_pair(reasoner: Reasoner, rng: Random) -> tuple[bool, bool]:
    """Whether a pair gets yes and its mirror image no, and whether ranking passes the first and fails the second."""
    size = random_size(rng)
    first, second = figures = scatter(rng.sample(KINDS, 2), size, rng)
    picture, across, down = (
        draw(figures, size, rng.choice(("filled", *STYLES)), rng),
        second.x - first.x,
        second.y - first.y,
    )
    if abs(across) > abs(down):
        relation, mirrored = "to the left of" if across > 0 else "to the right of", ImageOps.mirror(picture)
    else:
        relation, mirrored = "above" if down > 0 else "below", ImageOps.flip(picture)
    prompt = f"a {first.kind.colour} {first.kind.shape} {relation} a {second.kind.colour} {second.kind.shape}"
    answers = [reasoner.ask(each, f"Does it show {prompt}?").answer for each in (picture, mirrored)]
    right, wrong = reasoner.match([picture, mirrored], prompt)
    return answers == ["yes", "no"], right > 0.5 > wrong


def declines(reasoner: Reasoner, picture: Image.Image, rng: Random) -> bool:
    question = TOPICS[rng.choice(_TOPICS)](Sight(picture, []), rng)
    return reasoner.ask(picture, question.text).answer == DECLINE


def topics_table(reasoner: Reasoner, each: int, seed: int) -> str:
    """At the default settings, with `each` questions on a topic, mirrored pairs, and unknown pictures of a kind."""
    trials, rng = run_trials(reasoner, each * len(_TOPICS), seed), Random(f"hard {seed}")
    rows = {trait: [t.answered for t in trials if trait in t.traits] for trait in (*_TOPICS, *_PAGES, *STYLES)}
    rows["all answers"] = [trial.answered for trial in trials]
    rows["rationale, word for word"] = [trial.described for trial in trials]
    pairs = [mirrored_pair(reasoner, rng) for _ in range(each)]
    rows["mirrored pair, both answers"], rows["mirrored pair, both scores"] = map(list, zip(*pairs, strict=True))
    for name, make in OUTSIDE_ITS_WORLD.items():
        rows[f"declines: {name}"] = [declines(reasoner, make(rng), rng) for _ in range(each)]
    return table(("Test", "Cases", "Right"), ([name, len(row), Rate.of(row)] for name, row in rows.items() if row))


def run_ablation(reasoner: Reasoner, count: int, seed: int, length: int, steps: int) -> dict[str, list[Trial]]:
    """Every variant answers the same questions."""
    size = {"length": length, "steps": steps, "pdm": True}
    return {name: run_trials(reasoner, count, seed, **size, **decoding_options(name)) for name in VARIANTS}


def _answer_steps(trials: Sequence[Trial]) -> list[int]:
    return [step for trial in trials if (step := trial.reply.answer_step) is not None]


def _before_its_reasons(reply: Reply) -> bool:
    position = reply.answer_position
    return position is not None and reply.commit_steps[position] < max(reply.commit_steps[:position], default=0)


def ablation_table(results: dict[str, list[Trial]]) -> str:
    def row(trials: list[Trial]) -> list[object]:
        gains = [new.answered - old.answered for new, old in zip(trials, results[VARIANTS[0]], strict=True)]
        return [
            Rate.of(trial.answered for trial in trials),
            with_interval(gains, "+.3f", -1, 1) if trials is not results[VARIANTS[0]] else "",
            with_interval([step + 1 for step in _answer_steps(trials)], ".1f"),
            Rate.of(_before_its_reasons(trial.reply) for trial in trials),
        ]

    header = ("Method", "Accuracy", "Paired gain", "Answer's mean step", "Answer before the rationale is whole")
    return table(header, ([name, *row(trials)] for name, trials in results.items()))


class _BarPlot(Plot):
    def bars(self, values: Sequence[float], colour: Colour, margins: Sequence[float]) -> None:
        for step, (value, half) in enumerate(zip(values, margins, strict=True)):
            self._draw.rectangle([self._at(step - 0.4, value), self._at(step + 0.4, 0)], (*colour, 130))
            self._draw.line([self._at(step, value - half), self._at(step, value + half)], colour)


def ablation_figure(results: dict[str, list[Trial]], steps: int) -> Image.Image:
    """A column for each variant: the histogram of the answer's step, and the mean PDM, with 95% intervals."""
    figure = Image.new("RGB", (len(results) * (_PANEL_WIDTH + _GAP) + _GAP, 2 * _PANEL_HEIGHT + 3 * _GAP), "white")
    pen = ImageDraw.Draw(figure, "RGBA")
    # For each variant, [trials, steps].
    hits = {name: np.equal.outer(_answer_steps(trials), range(steps)) for name, trials in results.items()}
    curves = {name: np.array([trial.reply.pdm_curve for trial in trials]) for name, trials in results.items()}
    for row, (title, samples) in enumerate({"answers": hits, "PDM": curves}.items()):
        highest = 1.2 * max(values.mean(axis=0).max() for values in samples.values())
        for column, (name, values) in enumerate(samples.items()):
            x, y = _GAP + column * (_PANEL_WIDTH + _GAP), _GAP + row * (_PANEL_HEIGHT + _GAP)
            plot = _BarPlot(pen, (x, y, x + _PANEL_WIDTH, y + _PANEL_HEIGHT), f"{name}: {title}", steps, highest)
            chart = plot.bars if samples is hits else plot.curve
            chart(values.mean(axis=0).tolist(), _COLOUR, [margin(each) for each in values.T.tolist()])
    return figure
