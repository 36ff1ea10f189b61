"""A prompt split into claims that a judge can check one by one: each object, each count and each position.

Only plain English lists of objects are split. Any other prompt is one claim, which is put to the judge whole.
"""

import re
from typing import Literal, NamedTuple

Half = Literal["left", "right", "top", "bottom"]
_OPPOSITE: dict[Half, Half] = {"left": "right", "right": "left", "top": "bottom", "bottom": "top"}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_COUNTS = {word: count for count, name in enumerate(_NUMBERS, start=1) for word in (name, str(count))} | {"a single": 1}
# Where each relation puts the first of its two objects.
_RELATIONS: dict[Half, str] = {
    "left": "(?:to the |on the )?left of",
    "right": "(?:to the |on the )?right of",
    "top": "above|over|on top of",
    "bottom": "below|under|beneath|underneath",
}
_AMOUNT = "|".join([*_COUNTS, "an?"])
_LINK = re.compile(rf"(,? (?:and|next to|beside|near|{'|'.join(_RELATIONS.values())})|,) (?=(?:{_AMOUNT}) )")
_OPENING = re.compile(
    r"(an? (?:[\w-]+ ){0,3}?(?:photo|photograph|picture|image|painting|drawing|sketch|illustration|render|cartoon)) of "
)
_PLAIN_OPENING = re.compile("an? (?:photo|photograph|picture|image)")
_OBJECT = re.compile(rf"(({_AMOUNT}) ([\w'-]+(?: [\w'-]+){{0,7}}?))(?: (?:on|at) the ({'|'.join(_OPPOSITE)}))?")
_TAIL = re.compile(rf",(?! (?:and )?(?:{_AMOUNT}) ).*")  # such as ", soft light, 35 mm"
# With these, an object that is named need not be there, or a link may not join two objects.
_UNSPLITTABLE = re.compile(r"\b(?:no|not|without|neither|or|instead|except|between)\b|n't\b")
# After a number these make it a measure or a share, not a count: "two tone", "3 year old", "one of".
_NOT_COUNTED = re.compile(r"(?:of|hundred|thousand|dozen|pairs?|years?|o'clock|tone|story|storey)\b")
_MOST_OBJECTS = 6


class Question(NamedTuple):
    text: str
    half: Half | None = None  # the part of the picture that is shown, if not all of it
    number: int | None = None  # the answer that agrees with the claim, if that is not yes


class Claim(NamedTuple):
    """Its log-odds are the weighted sum of those of its questions."""

    text: str
    weights: dict[Question, float]


def whole_claim(prompt: str) -> Claim:
    return Claim(prompt, {Question(f'Does this picture show "{prompt}"? Answer yes or no.'): 1})


class _Object(NamedTuple):
    phrase: str  # "two red cups"
    amount: str  # "two"
    name: str  # "red cups"
    half: Half | None

    @property
    def number(self) -> int | None:
        return None if _NOT_COUNTED.match(self.name) else _COUNTS.get(self.amount)

    def presence(self, half: Half | None = None) -> Question:
        opening = f"Are there {self.name}" if (self.number or 1) > 1 else f"Is there {self.phrase}"
        return Question(f"{opening} in the image? Answer yes or no.", half)

    def leaning(self, half: Half, weight: float) -> dict[Question, float]:
        """Small judges can hardly tell left from right, but can tell which half of a picture shows an object."""
        return {self.presence(half): weight, self.presence(_OPPOSITE[half]): -weight}

    def claims(self) -> list[Claim]:
        claims = [Claim(self.name if self.number else self.phrase, {self.presence(): 1})]
        if self.number:
            counting = Question(f"How many {self.name} are in the image? Answer with a number.", number=self.number)
            claims.append(Claim(self.phrase, {counting: 1}))
        if self.half:
            claims.append(Claim(f"{self.phrase} in the {self.half} half", self.leaning(self.half, 1)))
        return claims


def _relation(first: _Object, link: str, second: _Object) -> list[Claim]:
    """The direct question decides where both objects lie in one half."""
    if not (halves := [half for half, words in _RELATIONS.items() if re.fullmatch(words, link)]):
        return []
    text, weights = whole_claim(f"{first.phrase} {link} {second.phrase}")
    return [Claim(text, weights | first.leaning(halves[0], 0.5) | second.leaning(_OPPOSITE[halves[0]], 0.5))]


def claims_of(prompt: str) -> list[Claim]:
    """What a picture must show to match `prompt`. There is at least one claim."""
    whole, text = whole_claim(prompt.strip()), " ".join(prompt.lower().split()).rstrip(".")
    opening = _OPENING.match(text)
    listing, tails = _TAIL.subn("", text[opening.end() :] if opening else text)
    parts = _LINK.split(listing)
    found = [_OBJECT.fullmatch(part) for part in parts[::2]]
    if not all(found) or len(found) > _MOST_OBJECTS or _UNSPLITTABLE.search(listing):
        return [whole]
    objects = [_Object._make(match.groups()) for match in found if match]
    names = [each.name.removesuffix("s") for each in objects]
    if len(set(names)) < len(names):  # "two cats and a cat" are not two cats
        return [whole]
    claims = [claim for each in objects for claim in each.claims()]
    for first, link, second in zip(objects, parts[1::2], objects[1:], strict=False):
        claims += _relation(first, link.strip(", "), second)
    if opening and not _PLAIN_OPENING.fullmatch(opening[1]):
        claims.append(Claim(opening[1], {Question(f"Is this {opening[1]}? Answer yes or no."): 1}))
    return [*claims, whole] if tails else claims
