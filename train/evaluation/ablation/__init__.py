"""The paper's table 3: six variants of one model, trained on the same data for as many steps."""

from ivcot_core.model.config import Variant

# In the paper's order.
VARIANTS: tuple[Variant, ...] = ("base", "more-queries", "flat-sketch", "parallel", "no-constraint", "full")
