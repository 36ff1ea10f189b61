"""Nodes that change the plan."""

from comfy_api.latest import io

from ..ivcot_core import limits
from ..ivcot_core.edits import morph, perturb, steer, swap
from ..ivcot_core.limits import PERTURBATIONS, Perturbation
from ..ivcot_core.model.config import NEUTRAL
from .sockets import CATEGORY, Encoded, QmSocket, QsSocket, joined, query_inputs, seed_input


class SwapStructureQueries(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTSwapStructure",
            display_name="Swap Structure Queries",
            category=CATEGORY,
            description="Exchanges the plans of two prompts and keeps their looks, with the steering measured for the "
            "checkpoint. Needs a stage 2 IV-CoT checkpoint.",
            search_aliases=["mix prompts", "layout transfer", "recombine"],
            inputs=[
                *query_inputs("_a", " of prompt A"),
                *query_inputs("_b", " of prompt B"),
                io.Float.Input(
                    "amount",
                    default=1.0,
                    min=0.0,
                    max=1.0,
                    step=0.05,
                    tooltip="1 exchanges the plans fully, and 0 leaves each prompt its own. From 0.4 to 0.8 they "
                    "blend, into counts and shapes between the two.",
                ),
            ],
            outputs=[
                QsSocket.Output("qs_from_b", tooltip="B's plan. Sample it with the Qm just below."),
                QmSocket.Output("qm_from_a", tooltip="A's look, unchanged."),
                QsSocket.Output("qs_from_a", tooltip="A's plan. Sample it with the Qm just below."),
                QmSocket.Output("qm_from_b", tooltip="B's look, unchanged."),
            ],
        )

    @classmethod
    def execute(cls, qs_a: Encoded, qm_a: Encoded, qs_b: Encoded, qm_b: Encoded, amount: float) -> io.NodeOutput:
        a, b = joined(qs_a, qm_a), joined(qs_b, qm_b)
        return io.NodeOutput(qs_a.carrying(swap(a, b, amount)), qm_a, qs_b.carrying(swap(b, a, amount)), qm_b)


class PerturbQs(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTPerturbQs",
            display_name="Perturb Qs",
            category=CATEGORY,
            description="Damages the plan, to show what it controls. Needs a stage 2 IV-CoT checkpoint.",
            search_aliases=["damage plan", "random queries", "ablation"],
            inputs=[
                QsSocket.Input("qs", tooltip="The structural queries to damage."),
                io.Combo.Input(
                    "mode",
                    options=list(PERTURBATIONS),
                    tooltip="random replaces the plan with random queries, as in the paper; noise adds noise to it; "
                    "dropout blanks some of its queries; zero fades them all. On demo the first two spoil the "
                    "colours too, and the last two keep them.",
                ),
                io.Float.Input(
                    "strength",
                    default=1.0,
                    min=0.0,
                    max=1.0,
                    step=0.05,
                    tooltip="0 changes nothing, and 1 is the full effect. On demo the plan gives way from 0.5 under "
                    "dropout, from 0.7 under random and noise, and only near 1 under zero.",
                ),
                seed_input("Chooses the random queries, the noise or the blanked queries."),
            ],
            outputs=[QsSocket.Output("qs", tooltip="The damaged plan.")],
        )

    @classmethod
    def execute(cls, qs: Encoded, mode: Perturbation, strength: float, seed: int) -> io.NodeOutput:
        return io.NodeOutput(qs.carrying(perturb(qs.queries, mode, strength, seed)))


class SteerStructure(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTSteerStructure",
            display_name="Steer Structure",
            category=CATEGORY,
            description="Strengthens a plan that the picture does not follow, in any sampler. One that is followed "
            "already gains nothing. It replaces the steering that Swap and Morph take from the checkpoint.",
            search_aliases=["structure weight", "structure guidance", "plan strength"],
            inputs=[
                QsSocket.Input("qs", tooltip="The plan."),
                io.Float.Input(
                    "weight",
                    default=NEUTRAL.weight,
                    min=limits.MIN_STRUCTURE_WEIGHT,
                    max=limits.MAX_STRUCTURE_WEIGHT,
                    step=0.1,
                    round=0.01,
                    tooltip="How many times more attention the plan gets, at no cost. 1 is the paper's method. Stay "
                    "within 0.3 to 3: below, demo loses the plan, and above, the look.",
                ),
                io.Float.Input(
                    "guidance",
                    default=NEUTRAL.guidance,
                    min=0.0,
                    max=limits.MAX_STRUCTURE_GUIDANCE,
                    step=0.1,
                    tooltip="Pushes away from the plan that a swap displaced, or else from the negative's. 0 is the "
                    "paper's method. 0.5 to 1.5 helps a weak plan; more adds objects and burns colours. Above 0 "
                    "sampling takes half as long again.",
                ),
            ],
            outputs=[QsSocket.Output("qs", tooltip="The same plan, with this steering.")],
        )

    @classmethod
    def execute(cls, qs: Encoded, weight: float, guidance: float) -> io.NodeOutput:
        return io.NodeOutput(qs.carrying(steer(qs.queries, weight, guidance)))


class MorphPlans(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTMorphPlans",
            display_name="Morph Plans",
            category=CATEGORY,
            description="A batch of plans that goes from one to another. Needs a stage 2 IV-CoT checkpoint.",
            search_aliases=["interpolate", "prompt travel", "animation"],
            inputs=[
                QsSocket.Input("qs_start", tooltip="The first frame's plan. Sample with this prompt's Qm."),
                QsSocket.Input("qs_end", tooltip="The last frame's plan."),
                io.Int.Input(
                    "frames",
                    default=limits.DEFAULT_FRAMES,
                    min=2,
                    max=limits.MAX_BATCH,
                    tooltip="Both ends included. 4 to 12 show the change. All are sampled at once.",
                ),
            ],
            outputs=[QsSocket.Output("qs", tooltip="One plan for each frame. All are drawn from the same noise.")],
        )

    @classmethod
    def execute(cls, qs_start: Encoded, qs_end: Encoded, frames: int) -> io.NodeOutput:
        return io.NodeOutput(qs_start.carrying(morph(qs_start.queries, qs_end.queries, frames)))
