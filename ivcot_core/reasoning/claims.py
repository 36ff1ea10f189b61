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
# A word of a simple noun phrase. These others start a clause, a negation or another object.
_WORD = (
    rf"(?!(?:{_AMOUNT}|the|and|or|but|no|not|neither|without|except|instead|is|are|was|were|has|have|that|which|who|"
    r"of|in|on|at|by|to|for|from|with|as|like|between|behind|inside|near|over|under|above|below)\b)[\w-]+"
)
_OBJECT = re.compile(
    rf"(({_AMOUNT}) ((?:{_WORD} ){{0,3}}({_WORD})(?: of {_WORD})?))(?: (?:on|at) the ({'|'.join(_OPPOSITE)}))?"
)
_PLURAL = re.compile(r".*[^isu]s|skis|taxis|kiwis|(?:wo)?men|people|children|mice|geese|sheep|deer|fish")
_SAME_IN_THE_SINGULAR = ("sheep", "deer", "fish")
# Even before a plural, a number may belong to the next word: "8 bit sprites", "two headed dragons".
_MEASURE = re.compile(r"(?:\w{2,}ed|bit|star|leaf|year|tone|tier|piece|wheel|door|stor(?:e)?y|quarter|hundred) ")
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
    noun: str  # "cups"
    half: Half | None

    @property
    def number(self) -> int | None:
        return _COUNTS.get(self.amount)

    @property
    def agrees(self) -> bool:
        """Whether the noun fits the amount, as it does not in "four leaf clover" or "a cat sits"."""
        if self.number and _MEASURE.match(self.name):
            return False
        return self.noun in _SAME_IN_THE_SINGULAR or bool(_PLURAL.fullmatch(self.noun)) == ((self.number or 1) > 1)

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
    """The direct question decides where both objects lie in one half, and where the link names no direction."""
    if link in ("", "and"):
        return []
    text, weights = whole_claim(f"{first.phrase} {link} {second.phrase}")
    for half, words in _RELATIONS.items():
        if re.fullmatch(words, link):
            weights |= first.leaning(half, 0.5) | second.leaning(_OPPOSITE[half], 0.5)
    return [Claim(text, weights)]


def _is_a_list(objects: list[_Object], links: list[str]) -> bool:
    """Commas must lead up to "and". They do not in "a fox, a masterpiece" or "two cats, one black and one white"."""
    names = {each.name.removesuffix("s") for each in objects}  # "two cats and a cat" are not two cats
    if "" in links and (links[-1] != "and" or any(each.number == 1 for each in objects)):
        return False
    return len(names) == len(objects) <= _MOST_OBJECTS and all(each.agrees for each in objects)


def claims_of(prompt: str) -> list[Claim]:
    """What a picture must show to match `prompt`. There is at least one claim."""
    text = " ".join(prompt.lower().split()).rstrip(".")
    opening = _OPENING.match(text)
    parts = _LINK.split(text[opening.end() :] if opening else text)
    objects = [_Object._make(match.groups()) for part in parts[::2] if (match := _OBJECT.fullmatch(part))]
    links = [link.strip(", ") for link in parts[1::2]]
    if len(objects) <= len(links) or not _is_a_list(objects, links):
        return [whole_claim(prompt.strip())]
    claims = [claim for each in objects for claim in each.claims()]
    for first, link, second in zip(objects, links, objects[1:], strict=False):
        claims += _relation(first, link, second)
    if opening and not _PLAIN_OPENING.fullmatch(opening[1]):
        claims.append(Claim(opening[1], {Question(f"Is this {opening[1]}? Answer yes or no."): 1}))
    return claims
