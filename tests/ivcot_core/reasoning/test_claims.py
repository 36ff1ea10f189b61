"""Splitting a prompt into claims."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ivcot_core.reasoning.claims import claims_of, whole_claim


@pytest.mark.parametrize(
    ("prompt", "claims"),
    [
        ("A photo of a cat.", ["a cat"]),
        ("two red cups of coffee", ["red cups of coffee", "two red cups of coffee"]),
        ("three men and a bus", ["men", "three men", "a bus"]),
        ("a cat, a dog, and 3 birds", ["a cat", "a dog", "birds", "3 birds"]),
        ("a cup next to an apple", ["a cup", "an apple", "a cup next to an apple"]),
        ("a cup on the left of an apple", ["a cup", "an apple", "a cup on the left of an apple"]),
        ("a dog on the left and a cat", ["a dog", "a dog in the left half", "a cat"]),
        ("an oil painting of a ship", ["a ship", "an oil painting"]),
    ],
)
def test_a_list_of_objects_is_split(prompt, claims):
    assert [claim.text for claim in claims_of(prompt)] == claims


@pytest.mark.parametrize(
    "prompt",
    [
        "sunset over the sea",
        "a room without a cat and a dog",
        "a cat between a dog and a bird",
        "two cats and a cat",
        "8 bit pixel art castle",
        "8 bit sprites",
        "two headed dragon",
        "one eyed pirate",
        "four leaf clover",
        "five star hotel lobby",
        "three quarter view of a car",
        "a dog, 8 bit style",
        "two cats, one black and one white",
        "a red fox in the snow, a masterpiece",
        "a fox, a masterpiece",
        "a portrait of a woman, an oil painting",
        "a cat is to the left of a dog",
        "a cat sits to the left of a dog",
        "two men shaking hands with three women",
        "一只猫和一只狗",
        " and ".join(f"a thing{number}" for number in range(7)),
    ],
)
def test_any_other_prompt_is_put_whole(prompt):
    assert claims_of(prompt) == [whole_claim(prompt)]


@pytest.mark.parametrize(
    ("link", "near", "far"), [("left of", "left", "right"), ("under", "bottom", "top"), ("on top of", "top", "bottom")]
)
def test_a_relation_expects_each_object_in_its_own_half(link, near, far):
    weights = claims_of(f"a cat {link} a dog")[-1].weights
    by_half = {(question.text.split()[3], question.half): w for question, w in weights.items() if question.half}
    assert by_half == {("cat", near): 0.5, ("cat", far): -0.5, ("dog", far): 0.5, ("dog", near): -0.5}


@given(
    st.lists(
        st.sampled_from(["a", "two", "9", "cat", "dog", "and", ",", "left of", "on the top"]) | st.text(max_size=4)
    )
)
def test_any_prompt_has_a_few_claims_each_with_a_question(words):
    claims = claims_of(" ".join(words))
    assert 1 <= len(claims) <= 25 and all(claim.weights for claim in claims)
