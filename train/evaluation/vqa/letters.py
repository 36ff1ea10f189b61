"""Which choice a reply makes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ivcot_core.reasoning.reply import Reply

# A letter that opens the answer, unless it is a word: "A cat", "I think".
_OPENING = re.compile(r"\W*(?:(?![AI] +(?!(?:is|as|because|since)\b)\w)([A-Z])(?![\w'-])|([a-z])\W*\Z)")
_ANYWHERE = re.compile(r"\(([A-Z])\)|\b([A-Z])\W*\Z|\b(?i:option|choice)(?: is)?\W+([A-Z])\b")


class Choice(NamedTuple):
    letter: str
    step: int  # that committed it


def _bare(text: str) -> str:
    return text.strip().rstrip(".").casefold()


def read_choice(reply: Reply, choices: Mapping[str, str]) -> Choice | None:
    """A marked answer's own letter; or the choice that it spells out; or the last letter that is named as a choice."""
    if reply.still_thinking:
        return None  # it ran out of room while still thinking

    def made(letter: str, character: int) -> Choice | None:
        return Choice(letter, reply.commit_steps[reply.position_of(character)]) if letter in choices else None

    def matched(found: re.Match[str], offset: int) -> Choice | None:
        group = found.lastindex or 0
        return made(found[group].upper(), offset + found.start(group))

    answer = reply.answer or reply.text  # a reply that was cut off may still open with its letter
    opening = _OPENING.match(answer)
    spelled = [letter for letter, choice in choices.items() if answer and _bare(choice) == _bare(answer)]
    own = [opening and matched(opening, reply.answer_start), *(made(each, reply.answer_start) for each in spelled)]
    in_answer = [matched(found, reply.answer_start) for found in _ANYWHERE.finditer(answer)]
    in_text = [matched(found, 0) for found in _ANYWHERE.finditer(reply.text)][::-1]
    is_marked = answer != reply.text
    return next(filter(None, own + in_answer + in_text if is_marked else in_text + own), None)
