"""Against the outputs of MMaDA's and LaViDa's own code, for every case in the reference folder."""

import json

import pytest
import torch
from accelerate import init_empty_weights
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

from ivcot_core.images import to_pixels
from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.branches import Branches, embed_prompt
from ivcot_core.reasoning.models import layout
from ivcot_core.reasoning.models.lavida import Lavida
from ivcot_core.reasoning.models.magvit import quantise
from ivcot_core.reasoning.models.mmada import SIDE, Mmada
from ivcot_core.reasoning.models.views import best_canvas, centre_square, whole_and_tiles
from ivcot_core.reasoning.schedules import commit_counts
from ivcot_core.runtime.precision import Precision


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.settings = json.loads((folder / "case.json").read_bytes())
        self.expected = load_file(folder / "expected.safetensors")
        self.reasoner = Reasoner.load(folder / "model", device="cpu")
        self.network = self.reasoner.network
        self.seen = self.reasoner.look(folder / self.settings["image"])
        self.frame = self.network.frame(self.settings["question"], self.settings.get("system", ""))

    def picture(self, name):
        return Image.open(self.folder / name).convert("RGB")


@pytest.fixture(scope="module")
def cases(reference):
    return {file.parent.name: Case(file.parent) for file in sorted(reference.glob("dmllm/*/case.json"))}


def of_family(cases, family):
    found = [case for case in cases.values() if isinstance(case.network, family)]
    assert found
    return found


def test_every_run_gives_the_same_tokens_in_the_same_order(cases):
    assert cases
    for name, case in cases.items():
        for label, run in case.settings["runs"].items():
            options = {key: run[key] for key in run.keys() - {"tokens", "step", "s_vrg"}}
            options |= {"guidance": run["s_vrg"], "system": case.settings.get("system")}
            reply = case.reasoner.ask(case.seen, case.settings["question"], **options)
            assert (reply.tokens, reply.commit_steps) == (run["tokens"], run["step"]), f"{name}: {label}"


def test_each_familys_defaults_are_the_papers(cases):
    for case in (cases["mmada"], cases["lavida"]):
        run, system = case.settings["runs"]["psp_vrg"], case.settings.get("system")
        reply = case.reasoner.ask(case.seen, case.settings["question"], length=16, steps=8, system=system)
        assert (reply.tokens, reply.commit_steps) == (run["tokens"], run["step"])


def test_first_logits_with_the_picture_and_without(cases):
    for case in cases.values():
        network, expected, length = case.network, case.expected, case.settings["first_step_length"]
        prompt = embed_prompt(network, case.frame[0], case.seen.embeds, case.frame[1], unconditional=True)
        assert (prompt[0] != prompt[1]).any(dim=1).nonzero()[:, 0].tolist() == [*range(*case.settings["uncond_span"])]
        masks = torch.full([length], network.chat.mask), torch.arange(length)
        seeing, blind = Branches(network, prompt, network.defaults.prefix_cache)(*masks)
        branches = {"cond": seeing, "uncond": blind}
        if "cond_nocache.logits" in expected:
            branches["cond_nocache"] = Branches(network, prompt[:1], prefix_cache=False)(*masks)[0]
        for name, logits in branches.items():
            assert_close(logits[:, expected["logit_columns"]], expected[f"{name}.logits"], atol=1e-3, rtol=0)
            assert_close(logits.logsumexp(dim=1), expected[f"{name}.logsumexp"], atol=1e-3, rtol=0)
            assert torch.equal(logits.argmax(dim=1), expected[f"{name}.argmax"])


def test_mmadas_pixels_codes_and_prompt(cases):
    for case in of_family(cases, Mmada):
        pixels = to_pixels([centre_square(case.picture(case.settings["image"]), SIDE)])
        assert_close(pixels[0, :, ::8, ::8], case.expected["pixels_stride8"])
        assert_close(latents := case.network.magvit(pixels)[0], case.expected["latents"], atol=1e-4, rtol=0)
        assert torch.equal(quantise(latents), case.expected["codes"])
        prompt = embed_prompt(case.network, case.frame[0], case.seen.embeds, case.frame[1], unconditional=False)
        assert torch.equal(prompt[0], case.network.backbone.embed(case.expected["prompt_ids"]))


def test_lavidas_views_features_and_prompt(cases):
    for case in of_family(cases, Lavida):
        assert [*case.frame[0], -200, *case.frame[1]] == case.expected["prompt_ids"].tolist()
        for name in case.settings["images"]:
            picture, stem = case.picture(name), name.removesuffix(".png")
            views = whole_and_tiles(picture, best_canvas(picture.size, case.network.canvases), case.network.side)
            assert_close(to_pixels(views)[..., ::16, ::16], case.expected[f"{stem}.pixels_stride16"])
            assert_close(case.reasoner.look(picture).embeds, case.expected[f"{stem}.embeds"], atol=1e-4, rtol=0)


def test_the_shifted_schedule(reference):
    for size, counts in json.loads((reference / "dmllm/lavida/shift_schedule.json").read_bytes()).items():
        assert commit_counts("shift", *map(int, size.split("/"))) == counts


@pytest.mark.parametrize("family", ["mmada", "lavida"])
def test_the_full_size_models_match_their_manifests(reference, cases, family):
    def read(name):
        return json.loads((reference / "dmllm" / "full_size" / f"{name}.json").read_bytes())

    config, shapes, chat = read(f"{family}.config.reconstructed"), read(f"{family}.shapes"), cases[family].network.chat
    if family == "mmada":
        shapes |= {name: shape for name, shape in read("magvitv2.shapes").items() if name.startswith("encoder.")}
    weights = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
    with init_empty_weights():
        network = layout.network_for(weights, config, chat)
    assert {layout.published_name(name): list(w.shape) for name, w in network.state_dict().items()} == shapes
    assert network.defaults.system == (read("lavida.prompt")["system_message"] if family == "lavida" else "")


def test_a_strip_is_not_enlarged_beyond_what_is_seen(cases):
    strip = Image.new("RGB", (60000, 1), "red")
    assert centre_square(strip, SIDE).getcolors() == [(SIDE * SIDE, (255, 0, 0))]
    assert cases["lavida"].reasoner.look(strip).embeds.isfinite().all()


def test_mmada_in_bfloat16_with_fp8_keeps_its_image_codes(cases):
    case = cases["mmada"]
    small = Reasoner.load(case.folder / "model", device="cpu", dtype=torch.bfloat16, fp8=True)
    seen = small.look(case.folder / case.settings["image"])
    assert torch.equal(seen.embeds.float(), case.seen.embeds)
    assert small.network.backbone.llama.rotary_emb.inv_freq.dtype == torch.float32
    assert small.ask(seen, "Why?", length=2, steps=1).commit_steps == [0, 0]


@pytest.mark.parametrize("family", ["mmada", "lavida"])
def test_a_card_without_bfloat16_holds_16_bit_matrices_and_computes_in_float32(cases, family):
    case = cases[family]
    halved = Reasoner.load(case.folder / "model", device="cpu")
    halved.network.store_as(Precision(torch.float32, matrices=torch.bfloat16))
    layers = [layer for layer in halved.network.backbone.modules() if isinstance(layer, torch.nn.Linear)]
    assert {layer.weight.element_size() for layer in layers} == {2}
    assert halved.look(case.folder / case.settings["image"]).embeds.dtype == torch.float32
    replies = [each.ask(case.seen, "Why?", length=2, steps=1) for each in (halved, case.reasoner)]
    assert replies[0].tokens == replies[1].tokens
