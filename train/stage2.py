"""`python -m train.stage2`."""

from .command import run_stage
from .settings import Stage2

if __name__ == "__main__":
    run_stage(Stage2)
