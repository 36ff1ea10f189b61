"""The loop and its equations, on predictions that are known in advance."""

import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ivcot_core import IVCoTError
from ivcot_core.reasoning.decoding import SpecialTokens, decode
from ivcot_core.reasoning.reply import Reply
from ivcot_core.reasoning.schedules import commit_counts
from ivcot_core.reasoning.settings import SCHEDULES, SCORES, Settings

MASK, END, PADDING = SPECIAL = SpecialTokens(99, 7, 8)


def decoded(logits, **options):
    """`logits` is [branches, length, vocabulary], whatever has been committed."""
    return decode(
        lambda tokens, at: logits[:, at], SPECIAL, Settings(length=logits.shape[1], **options), lambda *_: None
    )


def sure_of(*chances):
    return torch.tensor([[[chance, 1 - chance] for chance in chances]]).log()


@given(st.sampled_from(SCHEDULES), st.integers(1, 300), st.integers(0, 300))
def test_a_schedule_commits_every_token_and_wastes_no_step(schedule, steps, extra):
    counts = commit_counts(schedule, steps + extra, steps)
    assert (len(counts), sum(counts), min(counts) >= 1) == (steps, steps + extra, True)


@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(0, 6)),
    score=st.sampled_from(SCORES),
    schedule=st.sampled_from(SCHEDULES),
    gamma=st.floats(0, 1),
)
def test_the_head_sees_only_undecided_positions_and_blocks_go_in_turn(sizes, score, schedule, gamma):
    blocks, steps, size = sizes[0], sizes[1], sizes[1] + sizes[2]
    logits, asked = torch.randn(2, blocks * size, 7, generator=torch.Generator().manual_seed(size)), []

    def predict(tokens, positions):
        assert (tokens[positions] == MASK).all()
        asked.append(set((positions // size).tolist()))
        return logits[:, positions]

    options = {"score": score, "schedule": schedule, "gamma": gamma}
    settings = Settings(length=blocks * size, steps=blocks * steps, block=size, **options)
    tokens, commit_steps, _, guided = decode(predict, SPECIAL, settings, lambda *_: None)
    assert asked == [{step // steps} for step in range(blocks * steps)]
    assert tokens == (1.5 * logits[0] - 0.5 * logits[1]).argmax(dim=1).tolist()
    assert guided == [position for position, token in enumerate(tokens) if token != logits[0, position].argmax()]
    assert Counter(commit_steps) == dict(enumerate(commit_counts(schedule, size, steps) * blocks))


@pytest.mark.parametrize("score", ["confidence", "margin", "entropy"])
def test_psp_holds_back_a_sure_last_position_under_every_score(score):
    logits = sure_of(0.90, 0.91, 0.92, 0.93)
    assert decoded(logits, steps=4, score=score, gamma=0, guidance=0).commit_steps == [3, 2, 1, 0]
    assert decoded(logits, steps=4, score=score, gamma=1, guidance=0).commit_steps == [0, 1, 2, 3]


def test_psp_restarts_in_each_block():
    """At a block's first step its second position is scaled by 0.75: 0.9 beats 0.65 and loses to 0.7."""
    assert decoded(sure_of(0.65, 0.9, 0.7, 0.9), steps=4, block=2, guidance=0).commit_steps == [1, 0, 2, 3]


def test_left_to_right_ignores_certainty():
    logits = sure_of(0.6, 0.7, 0.8, 0.9, 0.99)
    assert decoded(logits, steps=3, score="left_to_right", guidance=0).commit_steps == [0, 0, 1, 1, 2]


def test_positions_that_float32_would_tie_keep_their_order():
    assert decoded(torch.tensor([[[20.0, 0], [25.0, 0]]]), steps=2, gamma=0, guidance=0).commit_steps == [1, 0]


def test_pdm_is_the_hellinger_distance_and_changes_nothing():
    logits = torch.cat([sure_of(0.9, 0.6, 1 - 1e-12), sure_of(0.9, 0.1, 1e-12)])
    result = decoded(logits, steps=3, guidance=0, pdm=True)
    assert result.pdm == pytest.approx([0, math.sqrt(1 - math.sqrt(0.06) - math.sqrt(0.36)), 1], abs=1e-5)
    assert result[:2] == decoded(logits[:1], steps=3, guidance=0)[:2]
    assert Reply([1, 2, 3], [1, 0, 1], [0.2, 0.5, 0.4], ["a", "b", "c"]).pdm_curve == pytest.approx([0.5, 0.3])


def test_the_fast_preset_commits_what_is_sure_at_once_and_the_rest_in_order():
    logits = sure_of(0.95, 0.6, 0.99, 0.8, 0.91, 0.7)
    assert decoded(logits, steps=6, gamma=0, guidance=0, preset="fast").commit_steps == [0, 3, 0, 1, 0, 2]


def test_psp_still_holds_back_the_end_in_the_fast_preset():
    """At the first step each place costs 0.5 * 11/12 / 11 of the confidence, so 0.99 stays sure for two more places."""
    steps = decoded(sure_of(*[0.99] * 12), steps=12, guidance=0, preset="fast").commit_steps
    assert steps == sorted(steps) and steps.count(0) == 3 and max(steps) == 3


def test_vrg_decides_what_is_sure_and_what_is_written_in_the_fast_preset():
    logits = torch.cat([sure_of(0.85, 0.92, 0.6), sure_of(0.2, 0.99, 0.999)])
    result = decoded(logits, steps=3, gamma=0, preset="fast")
    assert (result.tokens, result.commit_steps, result.guided_positions) == ([0, 0, 1], [0, 1, 0], [2])


@pytest.mark.parametrize("end", [END, PADDING])
def test_the_fast_preset_stops_when_only_padding_is_left(end):
    logits = torch.zeros(1, 12, 9)
    logits[0, :2, 1], logits[0, 2, end] = 1, 20
    result = decoded(logits, steps=12, block=4, gamma=0, guidance=0, preset="fast")
    assert (result.tokens, result.commit_steps) == ([1, 1, end] + [PADDING] * 9, [1, 2] + [0] * 10)


@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(0, 6)),
    sharpness=st.sampled_from([1, 10]),
    score=st.sampled_from(SCORES),
    schedule=st.sampled_from(SCHEDULES),
)
def test_the_fast_preset_finishes_within_the_steps_with_the_same_words(sizes, sharpness, score, schedule):
    blocks, steps, size = sizes[0], sizes[1], sizes[1] + sizes[2]
    logits = sharpness * torch.randn(2, blocks * size, 9, generator=torch.Generator().manual_seed(size))
    options = {"steps": blocks * steps, "block": size, "score": score, "schedule": schedule, "pdm": True}
    standard, fast = (decoded(logits, preset=preset, **options) for preset in ("standard", "fast"))
    end = SPECIAL.end_of(torch.tensor(standard.tokens))
    assert fast.tokens[: end + 1] == standard.tokens[: end + 1] and MASK not in fast.tokens
    assert set(fast.commit_steps) == set(range(max(fast.commit_steps) + 1)) <= set(standard.commit_steps)


def test_outputs_that_are_not_numbers_are_refused():
    with pytest.raises(IVCoTError, match="not numbers"):
        decoded(torch.full((1, 2, 3), math.nan), steps=1, guidance=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 16}, "32 steps are more than the reply's 16 tokens"),
        ({"block": 24}, "block of 24 does not divide the length, 64"),
        ({"block": 16, "steps": 30}, "4 blocks cannot share 30 steps"),
        ({"block": 0}, "block must be from 1"),
        ({"length": 10**9}, "length must be from 1 to 2048"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"gamma": math.nan}, "gamma must be from 0 to 1"),
        ({"guidance": -1}, "guidance must be from 0"),
        ({"preset": "quick"}, "preset must be one of standard"),
        ({"score": "best"}, "score must be one of confidence"),
        ({"schedule": "cosine"}, "schedule must be one of uniform"),
    ],
)
def test_bad_settings_name_their_cause(options, message):
    with pytest.raises(IVCoTError, match=message):
        Settings(**options)


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("I see two. Answer: two", "I see two.", "two"),
        ("\n<think>The answer is unclear.</think>\nIt is red.", "The answer is unclear.", "It is red"),
        ("<think>Count.</think> <answer> 3 </answer>", "Count.", "3"),
        ("<think>Count.</think> Answer: 3", "Count.", "3"),
        ("Dark fur.\n**Answer:** B", "Dark fur.", "B"),
        ("So the correct answer is B.", "So the correct answer is B.", "B"),
        ("The answer is not plain. Answer: no", "The answer is not plain.", "no"),
        ("Halve it.\nAnswer: $\\boxed{\\frac{1}{2}}$", "Halve it.", "\\frac{1}{2}"),
        ("It moved. \\boxed{\\text{C}}", "It moved.", "C"),
        ("Two pets.\nAnswer:\na cat\na dog", "Two pets.", "a cat\na dog"),
        ("Answer: B\nThis answer is sure.", "", "B\nThis answer is sure"),
        ("Yes", "", "Yes"),
        ("I see two. Answer: two Answer", "I see two.", "two"),
        ("<think>Dark fur. The answer is B", "Dark fur. The answer is B", "B"),
    ],
)
def test_a_reply_splits_into_reasoning_and_answer(text, reasoning, answer):
    """One character to a token, committed from left to right."""
    reply = Reply([0] * len(text), list(range(len(text))), None, list(text))
    assert (reply.reasoning, reply.answer) == (reasoning, answer)
    assert reply.answer_step == text.rindex(answer) + answer.startswith("\\")


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("I see three red circles. Answer:", "I see three red circles.", ""),
        ("I see three red circles.", "I see three red circles.", ""),
        ("<think>Perhaps the answer is B, but", "Perhaps the answer is B, but", ""),
        ("I see two. Answer: two", "I see two.", "two"),
        ("B.", "", "B."),
    ],
)
def test_a_reply_that_was_cut_off_says_so_and_makes_up_no_answer(text, reasoning, answer):
    reply = Reply([0] * len(text), [0] * len(text), None, list(text), cut_off=True)
    assert (reply.reasoning, reply.answer, reply.answer_step is None) == (reasoning, answer, not answer)
    assert reply.notes == [
        f"The reply was cut off at {len(text)} tokens{', before its answer' * (not answer)}. Raise length."
    ]


def test_a_mark_with_nothing_after_it_is_no_answer():
    reply = Reply([0] * 3, [0] * 3, None, ["I see two.", " Answer:", ""])
    assert (reply.reasoning, reply.answer) == ("I see two.", "")


def test_padding_that_was_never_predicted_has_no_pdm():
    logits = torch.zeros(2, 4, 9)
    logits[0, 0, END], logits[1, 0, 1] = 40, 40
    result = decoded(logits, steps=4, pdm=True, preset="fast")
    assert result.pdm[1:] == [None] * 3
    assert Reply(*result[:3], [""] * 4).pdm_curve == pytest.approx([1])


def test_an_empty_reply_has_no_answer_step():
    assert Reply([1, 1], [0, 1], None, ["", ""]).answer_step is None
