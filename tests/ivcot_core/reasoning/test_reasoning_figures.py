"""The figure of a reply and the sheet of a ranking, by the words that they print."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from ivcot_core.reasoning.figure import unmasking_figure, unmasking_figures
from ivcot_core.reasoning.ranking import Candidate, Ranking
from ivcot_core.reasoning.reply import Reply
from ivcot_core.reasoning.settings import Settings
from ivcot_core.reasoning.sheet import ranking_sheet

REPLY = Reply([0] * 4, [1, 0, 2, 0], None, ["Answer", ":", " two", ""], [2], question="How many?")


def words_in(draw_figure):
    """All that is written, none of which may leave the figure."""
    written, text = [], ImageDraw.ImageDraw.text

    def noting(draw, place, words, fill=None, font=None, anchor=None, **options):
        written.append((words.strip(), draw.textbbox(place, words, font, anchor, **options)))
        text(draw, place, words, fill, font, anchor, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ImageDraw.ImageDraw, "text", noting)
        figure = draw_figure()
    assert [words for words, box in written if box[2] > figure.width or box[3] > figure.height] == []
    return " ".join(words for words, _ in written)


def test_the_figure_gives_the_question_the_settings_and_what_its_marks_mean():
    reply = replace(REPLY, cut_off=True, settings=Settings(gamma=0.25, guidance=2, preset="fast"))
    words = words_in(lambda: unmasking_figure(reply))
    for part in ("Question: How many?", "4 tokens in 3 steps, gamma (PSP) 0.25, guidance (VRG) 2, fast preset"):
        assert part in words
    for part in ("cut off", "light is early", "padding", "answer, unmasked at step 3", "Guidance changed 1 of the 4"):
        assert part in words


@settings(max_examples=10)
@given(st.lists(st.text() | st.just("W" * 40), min_size=1, max_size=40), st.text(max_size=500))
def test_any_reply_fits_its_figure_and_a_batch_has_one_size(pieces, question):
    reply = Reply([0] * len(pieces), list(range(len(pieces))), [0.5] * len(pieces), pieces, question=question)
    assert "PDM" in words_in(lambda: unmasking_figure(reply))
    assert len({figure.size for figure in unmasking_figures([reply, REPLY])}) == 1


@pytest.mark.parametrize(("score", "summary"), [(0.9, "Picture 2 is the best."), (0.3, "No picture matches")])
def test_the_sheet_numbers_the_candidates_and_says_what_failed(score, summary):
    ranking = Ranking("a cat " * 99, [Candidate(0.02, "Not found: a cat."), Candidate(score), Candidate(0, "猫" * 500)])
    pictures = [Image.new("RGBA", size) for size in ((3000, 2), (64, 64), (1, 900))]
    words = words_in(lambda: ranking_sheet(ranking, pictures))
    assert summary in words and "Picture 1: 2.0%. Not found: a cat." in words and f"Picture 2: {score:.1%}" in words
