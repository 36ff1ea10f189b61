"""Each template shows its effect on most seeds. The library draws them, with the template's settings."""

import pytest
from comfy_server import ROOT, inputs_of, prompts_of, workflow
from PIL import Image

from ivcot_core.edits import morph, perturb, steer, swap
from train.demo.shapes.judge import find_figures, find_outlines, has_structure, satisfies
from train.demo.shapes.scenes import Kind, Request

SEEDS = range(1000, 1016)  # not those at which settings were compared


def alike(count, colour, shape):
    return Request((Kind(colour, shape),) * count)


def drawn(demo, queries, **options):
    return [demo.generate(queries, seed=seed, **options)[0] for seed in SEEDS]


def figures(demo, queries, **options):
    return list(map(find_figures, drawn(demo, queries, **options)))


def right(demo, queries, request, **options):
    return [satisfies(found, request) for found in figures(demo, queries, **options)]


def text_to_image(demo, graph):
    return right(demo, *prompts_of(graph), alike(3, "red", "circle"))


def decode_plan(demo, graph):
    """The picture's two figures stand where the sketch has its two."""
    sketches = map(find_outlines, drawn(demo, *prompts_of(graph), sketch=True))
    return [
        len(outlines) == len(found) == 2 and all(any(map(figure.is_near, outlines)) for figure in found)
        for outlines, found in zip(sketches, figures(demo, *prompts_of(graph)), strict=True)
    ]


def swap_plans(demo, graph):
    a, b = map(demo.encode, prompts_of(graph))
    both = right(demo, swap(a, b), alike(4, "red", "circle")), right(demo, swap(b, a), alike(2, "blue", "circle"))
    return list(map(all, zip(*both, strict=True)))


def perturb_plan(demo, graph):
    """The structure goes, and the colour stays."""
    queries, (settings,) = demo.encode(*prompts_of(graph)), inputs_of(graph, "IVCoTPerturbQs")
    damaged = [perturb(queries, settings["mode"], settings["strength"], seed) for seed in SEEDS]
    seen = [find_figures(demo.generate(plan, seed=seed)[0]) for plan, seed in zip(damaged, SEEDS, strict=True)]
    wanted = alike(4, "green", "triangle")
    return [not has_structure(found, wanted) and {f.kind.colour for f in found} == {"green"} for found in seen]


def steer_plan(demo, graph):
    """Wrong without steering, and right with it."""
    (swapping,), (steering,) = inputs_of(graph, "IVCoTSwapStructure"), inputs_of(graph, "IVCoTSteerStructure")
    weak = swap(*map(demo.encode, prompts_of(graph)), swapping["amount"])
    plans = weak, steer(weak, steering["weight"], steering["guidance"])
    before, after = (right(demo, plan, alike(2, "red", "triangle")) for plan in plans)
    return [now and not was for was, now in zip(before, after, strict=True)]


def morph_plans(demo, graph):
    """The count goes from one to five, and never falls."""
    frames = morph(*map(demo.encode, prompts_of(graph)), inputs_of(graph, "IVCoTMorphPlans")[0]["frames"])
    counts = [[len(find_figures(frame)) for frame in demo.generate(frames, seed=seed)] for seed in SEEDS]
    return [row == sorted(row) and (row[0], row[-1]) == (1, 5) for row in counts]


def layout_then_look(demo, graph):
    (layout, look), (first, _) = prompts_of(graph), inputs_of(graph, "ConditioningSetTimestepRange")
    wanted = Request((Kind("yellow", "triangle"), Kind("blue", "triangle")), "above")
    return right(demo, look, wanted, layout_from=layout, switch=first["end"], solver="euler")


def from_drawing(demo, graph):
    page = Image.open(ROOT / "workflows" / "input" / inputs_of(graph, "LoadImage")[0]["image"])
    centres = [(13, 50), (32, 32), (51, 14)]
    return [
        satisfies(found, alike(3, "blue", "circle"))
        and all(any(abs(f.x - x) + abs(f.y - y) < 6 for f in found) for x, y in centres)
        for found in figures(demo, *prompts_of(graph), drawing=page)
    ]


EFFECTS = {"swap": swap_plans, "perturb": perturb_plan, "steer": steer_plan, "morph": morph_plans}
EFFECTS |= {effect.__name__: effect for effect in (text_to_image, decode_plan, layout_then_look, from_drawing)}


@pytest.mark.parametrize("name", EFFECTS)
def test_a_template_shows_its_effect_on_most_seeds(demo, name):
    shown = sum(EFFECTS[name](demo, workflow(name)))
    print(f"{name}: {shown} of {len(SEEDS)} seeds")
    assert shown >= 0.75 * len(SEEDS)


@pytest.mark.parametrize("mode", ["random", "noise", "dropout", "zero"])
def test_every_perturbation_at_full_strength_destroys_the_plan(demo, mode):
    queries = demo.encode("four green triangles")
    pictures = [demo.generate(perturb(queries, mode, seed=seed), seed=seed)[0] for seed in SEEDS[:8]]
    assert sum(has_structure(find_figures(picture), alike(4, "green", "triangle")) for picture in pictures) <= 2
