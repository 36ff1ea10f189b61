"""Prompts, the cascade and edits of its queries."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ivcot_core import IVCoT, IVCoTError
from ivcot_core.edits import PERTURBATIONS, perturb, swap
from ivcot_core.model.tokenizer import CONTROL_TOKENS, PromptTokenizer


@pytest.fixture(scope="module")
def tokenize(demo):
    return PromptTokenizer(demo.network.tokenizer.serialized)


def test_semantic_inputs_leave_qs_bit_identical():
    model = IVCoT.load("demo", device="cpu")
    before = model.encode("three red circles")
    model.network.cascade.semantic_inputs.add_(1)
    after = model.encode("three red circles")
    assert torch.equal(before.qs, after.qs)
    assert not torch.allclose(before.qm, after.qm)


def test_qm_attends_to_the_structural_inputs():
    model = IVCoT.load("demo", device="cpu")
    before = model.encode("three red circles").qm
    model.network.cascade.structural_inputs.neg_()
    assert not torch.allclose(before, model.encode("three red circles").qm)


def test_queries_do_not_depend_on_batch_mates(demo):
    prompts = ["two red circles", "a photo of a blue square to the left of a red triangle", None]
    together = demo.encode(prompts)
    padded = demo.network.cascade([demo.network.tokenizer(prompt) for prompt in prompts])
    for index, prompt in enumerate(prompts):
        alone = demo.encode(prompt)
        assert torch.equal(together.context()[index], alone.context()[0])
        torch.testing.assert_close(torch.cat(padded, dim=1)[index], alone.context()[0], atol=1e-4, rtol=0)


@given(st.lists(st.sampled_from([*CONTROL_TOKENS, "\n", "{}", "%s"]) | st.text(max_size=8)).map("".join))
def test_control_tokens_in_a_prompt_stay_text(tokenize, prompt):
    def controls(ids):
        return [token for token in ids if token < len(CONTROL_TOKENS)]

    assert controls(tokenize(prompt)) == controls(tokenize(None)) == [0, 1, 0, 2]


def test_added_tokens_of_the_real_tokenizer_stay_text(sana15):
    ids = sana15.model.network.tokenizer("<tool_call><|endoftext|><IMG_CONTEXT><img><|im_end|>")
    assert [token for token in ids if token >= 1024] == [1025, 1026, 1025, 1046]


def test_a_long_prompt_is_whole_or_refused(tokenize):
    assert len(tokenize("red " * 2048)) == len(tokenize("red")) + 2047
    for prompt, length in (("red " * 2049, "2,049 tokens"), ("x" * 10**7, "10,000,000 characters")):
        with pytest.raises(IVCoTError, match=f"{length}; the limit is 2,048"):
            tokenize(prompt)


def test_a_broken_character_is_named(tokenize):
    with pytest.raises(IVCoTError, match="broken character"):
        tokenize("a \udce9")


def test_the_demo_reads_ordinary_variations_alike(demo):
    plain = demo.encode("three red circles").context()
    assert torch.equal(demo.encode("  THREE Red circles.\n").context(), plain)
    assert torch.cosine_similarity(demo.encode("A photo of 3 red circles").context(), plain, dim=-1).min() > 0.95


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("a cat on a sofa", "does not know 'cat', 'sofa'"),
        ("six red circles", "does not know 'six'"),
        ("two red circles and three blue squares", "cannot read"),
        ("-3 red circles", "does not know '-3'"),
        ("", "cannot read"),
    ],
)
def test_the_demo_says_what_it_knows(demo, prompt, cause):
    with pytest.raises(IVCoTError, match=f"miniature.*{cause}.*circles, squares and triangles.*openuni-l-1024"):
        demo.encode(prompt)


@given(st.floats(0, 1))
def test_swap_blends_qs_and_keeps_qm(demo, amount):
    look, structure = demo.encode("one blue circle"), demo.encode("three red circles")
    mixed = swap(look, structure, amount)
    assert torch.equal(mixed.qm, look.qm)
    torch.testing.assert_close(mixed.qs, (1 - amount) * look.qs + amount * structure.qs)
    assert torch.equal(swap(look, structure, 0).qs, look.qs)
    assert torch.equal(swap(look, structure, 1).qs, structure.qs)


@given(st.sampled_from(PERTURBATIONS), st.integers(0, 2**64 - 1))
def test_perturbations_are_seeded_and_leave_their_input(demo, mode, seed):
    queries = demo.encode("three red circles")
    original = queries.qs.clone()
    damaged = perturb(queries, mode, 0.5, seed)
    assert torch.equal(perturb(queries, mode, 0, seed).qs, original)
    assert torch.equal(perturb(queries, mode, 0.5, seed).qs, damaged.qs)
    assert not torch.equal(damaged.qs, original)
    assert torch.equal(queries.qs, original)
    assert damaged.qm is queries.qm


def test_each_perturbation_does_what_it_says(demo):
    queries = demo.encode("three red circles")
    random = perturb(queries, "random").qs
    assert abs(torch.cosine_similarity(random.flatten(), queries.qs.flatten(), dim=0)) < 0.2
    assert random.std().item() == pytest.approx(queries.qs.std().item(), rel=0.1)
    assert (perturb(queries, "noise", 0.5).qs - queries.qs).std().item() == pytest.approx(
        1.5 * queries.qs.std().item(), rel=0.1
    )
    assert (~perturb(queries, "dropout", 0.25).qs.any(dim=2)).sum() == queries.qs.shape[1] / 4
    assert not perturb(queries, "zero").qs.any()


def test_openuni_explains_that_it_has_no_plan(base_file):
    model = IVCoT.load(base_file, device="cpu")
    queries = model.encode("a cat")
    assert queries.qs.shape[1] == 0
    for attempt in (
        lambda: swap(queries, queries),
        lambda: perturb(queries),
        lambda: model.sample(queries, sketch=True),
    ):
        with pytest.raises(IVCoTError, match=r"has none.*text_to_image workflow.*Teach Plans.*train\.teach"):
            attempt()


def test_stage_1_draws_its_base_models_pictures_and_refuses_edits(sana15):
    model = sana15.with_structure("stage1")
    picture = model.sample("a cat", steps=3)
    assert torch.equal(picture, sana15.model.sample("a cat", steps=3))
    assert not torch.allclose(model.sample("a cat", steps=3, sketch=True), picture)
    for attempt in (lambda: model.sample("a cat", structure_from="a dog"), lambda: perturb(model.encode("a cat"))):
        with pytest.raises(IVCoTError, match="needs a stage 2 checkpoint"):
            attempt()


def test_same_shaped_queries_of_another_model_are_refused(demo):
    network = IVCoT.load("demo", device="cpu").network
    network.cascade.projector.bias.add_(0.1)
    del network.origin
    foreign = IVCoT(network, "cpu").encode("two red circles")
    for attempt in (lambda: demo.generate(foreign), lambda: swap(demo.encode("two red circles"), foreign)):
        with pytest.raises(IVCoTError, match="come from another model"):
            attempt()
