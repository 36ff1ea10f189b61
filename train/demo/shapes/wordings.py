"""The ways to word a question to the miniature reasoner. It refuses any other."""

from itertools import product

from ivcot_core.model.vocabulary import Vocabulary

from . import captions
from .scenes import COLOURS, SHAPES

NUMBERS = ("zero", "one", "two", "three", "four", "five")
ANY_SHAPE = ("shape", "object", "figure", "thing", "item")
BRIEFLY = "answer yes or no"


def _phrases(*parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(" ".join(filter(None, words)) for words in product(*parts))


_PICTURE = _phrases(("the", "this"), ("picture", "image", "drawing", "photo", "page", "scene"))
_DOES_IT = _phrases(("does",), (*_PICTURE, "it", "this"))
_YOU_SEE = ("do you see", "can you see")
_WHAT_IS = ("what is the", "what s the", "what are the")
_COLOUR = ("colour", "color", "colours", "colors")
_NOUNS = (*SHAPES, *ANY_SHAPE)

# The first phrase of each slot is the usual one.
SLOTS = captions.VOCABULARY.slots | {
    "please": ("", "please", "tell me", "can you tell me"),
    "here": ("", *_phrases(("in", "on"), _PICTURE), "here", "in it", "in total", "altogether"),
    "things": (*_NOUNS, *(f"{noun}s" for noun in _NOUNS), "one", "ones"),
    "how many": ("how many", "how many of the", "count the", "what is the number of"),
    "there": (
        *("are there", "", "are", "is", "there are", "are shown", "are visible", "are drawn", "appear"),
        *(*_YOU_SEE, "do you count", "can you count", *_phrases(_DOES_IT[:2], ("show", "contain", "have"))),
    ),
    "are": ("are", "is"),
    "a colour": tuple(COLOURS),
    "is there": (
        *("is there", "are there", *_YOU_SEE, "is this", "is it"),
        *_phrases((*_DOES_IT[:2], "does this image", "does this picture", "does it"), ("contain", "have")),
    ),
    "does it show": _phrases(_DOES_IT, ("show",)),
    "some": (*captions.VOCABULARY.slots["number"], "any", "some", *_phrases(("exactly",), NUMBERS[1:])),
    "is the": ("is the", "are the", "are all the"),
    "what colour": _phrases(("what", "which"), _COLOUR),
    "the colour of": _phrases(_WHAT_IS, _COLOUR, ("of the",)),
    "the shape of": _phrases(_WHAT_IS, ("shape", "shapes"), ("of the",)),
    "what shape": _phrases(("what", "which", "what kind of"), ("shape", "shapes")),
    "is it": ("is it", "is this", "are they", "are these", "are there", "is", "are", "is shown", *_YOU_SEE),
    "describe": (
        *("what do you see", "what can you see", "what is", "what is this", "what is shown", "describe what you see"),
        *(*_phrases(("describe",), _PICTURE), *_phrases(("what",), _DOES_IT[:2], ("show",))),
    ),
    "briefly": ("", BRIEFLY),
}
_GROUP = ("opening", "some", "colour", "things", "ending", "here", "briefly")
_PAIR = ("opening", "one", "colour", "things", "relation", "one", "colour", "things", "ending", "here", "briefly")
VOCABULARY = Vocabulary(
    slots=SLOTS,
    forms=tuple(
        ("please", *form)
        for form in (
            ("how many", "colour", "things", "there", "here"),
            ("how many", "things", "are", "a colour", "here"),
            *((lead, *rest) for lead in ("is there", "does it show") for rest in (_GROUP, _PAIR)),
            ("are", *_PAIR[1:]),
            ("is the", "things", "a colour", "here", "briefly"),
            ("what colour", "is the", "things", "here"),
            ("the colour of", "things", "here"),
            ("what colour", "is it", "here"),
            ("what shape", "is the", "colour", "things", "here"),
            ("the shape of", "colour", "things", "here"),
            ("what shape", "is it", "colour", "here"),
            ("describe", "here"),
        )
    ),
    summary='It answers questions about coloured shapes, such as "How many red circles are there?", "Are there three '
    'squares?", "What colour is the triangle?", "What shape is the blue one?" and "Does it show a red circle above a '
    'blue square?"',
)
