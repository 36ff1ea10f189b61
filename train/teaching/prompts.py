"""The prompts that each round draws, and those that are held out for the report."""

from itertools import cycle, islice
from pathlib import Path
from random import Random

from ivcot_core.errors import IVCoTError
from ivcot_core.model.network import Network

from ..data.prompts import teaching_prompts
from ..data.tables import read_prompt_list
from .recipe import Workload


def _users_prompts(path: Path, network: Network) -> dict[str, None]:
    lines = read_prompt_list(path)
    for place, prompt in lines.items():
        network.tokenizer.check(prompt, place)
    return dict.fromkeys(lines.values())


def _slice(prompts: list[str], count: int, index: int) -> list[str]:
    """The run of `count` prompts with this index, going round the list as often as it takes."""
    return list(islice(cycle(prompts), index * count, (index + 1) * count))


class Prompts:
    """Ours come from the grammar, or from the examples of a model's vocabulary. The user's take up to half a round."""

    def __init__(self, network: Network, file: Path | None, workload: Workload, seed: int) -> None:
        rng, vocabulary, self._count = Random(f"prompts {seed}"), network.description.vocabulary, workload.prompts
        self.users = _users_prompts(file, network) if file else {}
        if vocabulary is None:
            ours = teaching_prompts(workload.report_prompts + workload.rounds * workload.prompts, rng)
        else:
            ours = rng.sample(vocabulary.examples, len(vocabulary.examples))
        ours = [prompt for prompt in ours if prompt not in self.users]
        if len(ours) < 2:
            raise IVCoTError(
                "This model's vocabulary has no example prompts to teach it with. Teach demo-base instead."
            )
        held_out = min(workload.report_prompts, len(ours) // 2)
        self.held_out, self._ours = ours[:held_out], ours[held_out:]
        self._users = rng.sample(list(self.users), len(self.users))

    def of_round(self, index: int) -> list[str]:
        users = min(len(self._users), self._count // 2)
        return _slice(self._users, users, index) + _slice(self._ours, self._count - users, index)
