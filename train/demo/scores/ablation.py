"""What table 3 uses on the miniature: its scenes, its pixel rule and a short budget."""

from random import Random

from ivcot_core import IVCoT

from ...evaluation.ablation.study import Miniature
from ...evaluation.statistics import Rate
from ..generator.phases import BASE_FILE
from ..shapes.dataset import write_scenes
from .shapes import run_benchmark


def _score(model: IVCoT, pictures: int) -> float:
    """The mean of the tasks, on the same prompts and noise for every model."""
    return Rate.of(outcome.passed for outcome in run_benchmark(model, pictures, seed=0, splits=(False,))).share


MINIATURE = Miniature(
    file_name=BASE_FILE,
    write_scenes=lambda folder, count: write_scenes(folder, count, Random(0)),
    score=_score,
    pictures=40,
    steps=200,
    seeds=range(3),
    stage_2={"batch_size": 16, "learning_rate": 7e-4},
)
