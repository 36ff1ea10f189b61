"""What the miniature reasoner can be asked about a sight, and how it should reply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from random import Random

from .captions import RELATIONS, Caption, describe, usually_first
from .scenes import COLOURS, COUNTS, DIRECTIONS, KINDS, SHAPES, Kind, Request, lies_towards
from .sights import Sight
from .wordings import ANY_SHAPE, BRIEFLY, NUMBERS, SLOTS

DECLINE = "cannot tell"
_PLACES = {"left": "left of", "right": "right of", "above": "above", "below": "below"}
_OPPOSITES = {"left": "right", "right": "left", "above": "below", "below": "above"}
Subject = tuple[str | None, str | None]  # a colour and a shape; None stands for any


@dataclass(frozen=True)
class Question:
    text: str
    answer: str  # if the sight is within the miniature's world; empty where a description is all that is wanted


def rationale(sight: Sight) -> str:
    if sight.doubt:
        return f"I see {sight.doubt}."
    names = [f"{NUMBERS[n]} {kind.colour} {kind.shape}{'s' * (n > 1)}" for kind, n in sight.groups.items()]
    first = next(iter(sight.groups))
    link = next((_PLACES[side] for side in sight.sides(first.colour, first.shape)), "and")
    return f"I see {f' {link} '.join(names)}."


def full_reply(sight: Sight, question: Question) -> str:
    answer = DECLINE if sight.doubt else question.answer
    if question.text.endswith(BRIEFLY):
        return answer
    return f"{rationale(sight)} Answer: {answer}" if answer else rationale(sight)


def _known_kinds(sight: Sight, rng: Random) -> list[Kind]:
    """Of each figure, with a guess in the place of what the miniature does not know."""
    return [f.kind if f.kind in KINDS else rng.choice(KINDS) for f in sight.figures[: max(COUNTS)]] or [
        rng.choice(KINDS)
    ]


def _subject(sight: Sight, rng: Random) -> Subject:
    """A colour and a shape, each mostly one of the picture's, and sometimes left open."""
    kind, other = rng.choices(_known_kinds(sight, rng), k=2)
    colour = rng.choice([*[kind.colour] * 3, other.colour, rng.choice(list(COLOURS)), None, None, None])
    return colour, rng.choice([*[kind.shape] * 4, rng.choice(SHAPES), None, None])


def _noun(shape: str | None, plural: bool, rng: Random) -> str:
    return (shape or usually_first((*ANY_SHAPE, "one"), rng)) + "s" * (plural != (rng.random() < 0.04))


def _worded(rng: Random, *parts: str | None) -> str:
    """A part in angle brackets names a slot, which is filled at random."""

    def filled(part: str) -> str:
        phrases = SLOTS.get(part[1:-1], (part,)) if part.startswith("<") else (part,)
        return "" if not phrases[0] and rng.random() < 0.5 else usually_first(phrases, rng)

    return " ".join(filter(None, map(filled, filter(None, ["<please>" * (rng.random() < 0.3), *parts]))))


def _yes_or_no(truth: bool) -> str:
    return "yes" if truth else "no"


def _closed(rng: Random, answer: str, *parts: str | None) -> Question:
    """A question to answer with yes or no, which now and then asks for nothing more."""
    return Question(_worded(rng, *parts, "<here>", BRIEFLY * (rng.random() < 0.06)), answer)


def _count(sight: Sight, rng: Random) -> Question:
    colour, shape = _subject(sight, rng)
    noun = _noun(shape, True, rng)
    words = (noun, "<are>", colour) if colour and rng.random() < 0.15 else (colour, noun, "<there>")
    found = min(len(sight.named(colour, shape)), max(COUNTS))
    return Question(_worded(rng, "<how many>", *words, "<here>"), NUMBERS[found])


def _presence(sight: Sight, rng: Random) -> Question:
    colour, shape = _subject(sight, rng)
    found = len(sight.named(colour, shape))
    if rng.random() < 0.45:
        amount = rng.choice(("a", "a", "a", "any", "any", "some", "", "", "the"))
        truth, plural = found > 0, amount != "a" and rng.random() < 0.8
    else:
        number = found if found in COUNTS and rng.random() < 0.45 else rng.choice(COUNTS)
        single = ("a single",) * (number == 1)
        amount = usually_first((NUMBERS[number], str(number), f"exactly {NUMBERS[number]}", *single), rng)
        truth, plural = found == number, number > 1
    return _stated(rng, _yes_or_no(truth), amount, colour, _noun(shape, plural, rng))


def _stated(rng: Random, answer: str, *statement: str | None) -> Question:
    """Whether the picture holds something. "Does it show ...? Answer yes or no" means more, and is `match`'s."""
    opening, ending = (slot * (rng.random() < 0.25) for slot in ("<opening>", "<ending>"))
    if rng.random() < 0.35:
        return Question(_worded(rng, "<does it show>", opening, *statement, ending, "<here>"), answer)
    return _closed(rng, answer, "<is there>", opening, *statement, ending)


def _listing(rng: Random, values: set[str], *parts: str | None) -> Question:
    return Question(_worded(rng, *parts, "<here>"), " and ".join(sorted(values)) or "none")


def _colour(sight: Sight, rng: Random) -> Question:
    colour, shape = _subject(sight, rng)
    colours, noun = {f.kind.colour for f in sight.named(None, shape)}, _noun(shape, rng.random() < 0.5, rng)
    if colour and rng.random() < 0.25:
        return _closed(rng, _yes_or_no(colours == {colour}), "<is the>", noun, colour)
    wordings = [("<what colour>", "<is the>", noun), ("<the colour of>", noun), ("<what colour>", "<is it>")]
    return _listing(rng, colours, *rng.choices(wordings, [3, 1, 0 if shape else 3])[0])


def _shape(sight: Sight, rng: Random) -> Question:
    colour, _ = _subject(sight, rng)
    named = colour, _noun(None, rng.random() < 0.4, rng)
    wordings = [("<what shape>", "<is the>", *named), ("<the shape of>", *named), ("<what shape>", "<is it>", colour)]
    return _listing(rng, {f.kind.shape for f in sight.named(colour, None)}, *rng.choices(wordings, [3, 1, 2])[0])


def _description(sight: Sight, rng: Random) -> Question:
    return Question(_worded(rng, "<describe>", "<here>"), "")


def _has_pair(sight: Sight, first: Subject, second: Subject, direction: str | None) -> bool:
    return any(
        a.kind.is_a(*first) and b.kind.is_a(*second) and (direction is None or lies_towards(a, b, direction, 45))
        for a, b in permutations(sight.figures, 2)
    )


def _changed(kind: Kind, rng: Random) -> Kind:
    return rng.choice([replace(kind, colour=rng.choice(list(COLOURS))), replace(kind, shape=rng.choice(SHAPES))])


def _pair(sight: Sight, rng: Random) -> Request:
    """Two of the figures as they lie, or nearly: most often mirrored, and else with something else changed."""
    kinds = _known_kinds(sight, rng)
    first, last = rng.sample(kinds, 2) if len(kinds) > 1 else (kinds[0], rng.choice(KINDS))
    side = rng.choice(sight.sides(first.colour, first.shape) or list(DIRECTIONS))
    way = rng.choices([side, _OPPOSITES[side], rng.choice(list(DIRECTIONS)), None], [9, 4, 2, 4])[0]
    crossed = Kind(last.colour, first.shape), Kind(first.colour, last.shape)
    pairs = [(first, last), (_changed(first, rng), last), (first, _changed(last, rng)), crossed]
    return Request(rng.choices(pairs, [13, 3, 3, 1])[0], way)


def _relation(sight: Sight, rng: Random) -> Question:
    """The miniature knows where a figure lies only in a pair."""
    request, words, subjects = _pair(sight, rng), [], []
    direction = request.direction if len(sight.figures) == 2 or rng.random() < 0.5 else None
    bare = direction and rng.random() < 0.45  # "Is the circle above the square?"
    for kind in request.kinds:
        colour, shape = rng.choices([(kind.colour, kind.shape), (None, kind.shape), (kind.colour, None)], [7, 2, 1])[0]
        subjects.append((colour, shape))
        words.append(("the" if bare and rng.random() < 0.7 else "<one>", colour, _noun(shape, False, rng)))
    answer = _yes_or_no(_has_pair(sight, subjects[0], subjects[1], direction))
    if direction and len(sight.figures) > 2 and _has_pair(sight, subjects[0], subjects[1], None):
        answer = DECLINE
    statement = (*words[0], usually_first(RELATIONS[direction], rng), *words[1])
    return _closed(rng, answer, "<are>", *statement) if bare else _stated(rng, answer, *statement)


def _shows(sight: Sight, caption: Caption, subjects: list[Subject]) -> bool:
    """Whether the picture holds what the caption says of these subjects, and nothing else."""
    if caption.layout == "alike":
        found = len(sight.named(*subjects[0]))
        return found == len(sight.figures) and (found == caption.count if caption.count else found > 1)
    direction = caption.layout if caption.layout in DIRECTIONS else None
    return len(sight.figures) == 2 and _has_pair(sight, subjects[0], subjects[1], direction)


def match(sight: Sight, rng: Random) -> Question:
    """The question that ranks a generator's pictures."""
    kinds = _known_kinds(sight, rng)
    if rng.random() < (0.85 if len(set(kinds)) == len(kinds) == 2 else 0.5 if len(kinds) == 2 else 0.12):
        request = _pair(sight, rng)
    else:
        kind = rng.choice(kinds)
        count = rng.choices([len(kinds), kinds.count(kind), rng.choice(COUNTS)], [6, 1, 3])[0]
        request = Request((_changed(kind, rng) if rng.random() < 0.25 else kind,) * count)
    caption = describe(request, rng)
    unsaid = request.kinds[0].shape if rng.random() < 0.06 else None  # "three red shapes"
    subjects: list[Subject] = [(colour, None if shape == unsaid else shape) for colour, shape in caption.figures]
    prompt = caption.text.replace(unsaid, usually_first(ANY_SHAPE, rng)) if unsaid else caption.text
    text = _worded(rng, "<does it show>", prompt, "<here>" * (rng.random() < 0.1), BRIEFLY)
    return Question(text, _yes_or_no(_shows(sight, caption, subjects)))


TOPICS: dict[str, Callable[[Sight, Random], Question]] = {
    "count": _count,
    "presence": _presence,
    "colour": _colour,
    "shape": _shape,
    "relation": _relation,
    "match": match,
    "description": _description,
}
