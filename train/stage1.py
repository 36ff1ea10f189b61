"""`python -m train.stage1`."""

from .command import run_stage
from .settings import Stage1

if __name__ == "__main__":
    run_stage(Stage1)
