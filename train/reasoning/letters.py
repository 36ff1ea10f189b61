"""Which choice a reply makes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ivcot_core.reasoning.reply import Reply

# A letter that opens the answer, unless it is a word: "A cat", "I think".
_OPENING = re.compile(r"\W*(?:(?i:option|choice)\W+)?(?:(?![AI] +[a-z])([A-Z])(?![\w'-])|([a-z])\W*\Z)")
_ANYWHERE = re.compile(r"\(([A-Z])\)|\b([A-Z])\W*\Z")


class Choice(NamedTuple):
    letter: str
    step: int  # that committed it


def _bare(text: str) -> str:
    return text.strip().rstrip(".").casefold()


def read_choice(reply: Reply, choices: Mapping[str, str]) -> Choice | None:
    """The answer's own letter; or the choice that it spells out; or the last letter in brackets or at the end."""

    def made(letter: str, character: int) -> Choice | None:
        return Choice(letter, reply.commit_steps[reply.position_of(character)]) if letter in choices else None

    def matched(found: re.Match[str], offset: int) -> Choice | None:
        group = found.lastindex or 0
        return made(found[group].upper(), offset + found.start(group))

    opening = _OPENING.match(reply.answer)
    spelled = [letter for letter, choice in choices.items() if reply.answer and _bare(choice) == _bare(reply.answer)]
    candidates = [
        opening and matched(opening, reply.answer_start),
        *(made(letter, reply.answer_start) for letter in spelled),
        *(matched(found, 0) for found in list(_ANYWHERE.finditer(reply.text))[::-1]),
    ]
    return next(filter(None, candidates), None)
