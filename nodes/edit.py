"""Nodes that change the plan."""

from comfy_api.latest import io

from ..ivcot_core.edits import PERTURBATIONS, Perturbation, perturb, swap
from ..ivcot_core.limits import MAX_SEED
from .sockets import CATEGORY, Encoded, QmSocket, QsSocket, joined, query_inputs


class SwapStructureQueries(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTSwapStructure",
            display_name="Swap Structure Queries",
            category=CATEGORY,
            description="Exchanges the plans of two prompts and keeps their looks. Needs a stage 2 IV-CoT checkpoint.",
            inputs=[
                *query_inputs("_a", " of prompt A"),
                *query_inputs("_b", " of prompt B"),
                io.Float.Input(
                    "amount",
                    default=1.0,
                    min=0.0,
                    max=1.0,
                    step=0.05,
                    tooltip="1 exchanges the plans fully, 0 leaves each prompt its own, and values between blend them.",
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
            inputs=[
                QsSocket.Input("qs", tooltip="The structural queries to damage."),
                io.Combo.Input(
                    "mode",
                    options=list(PERTURBATIONS),
                    tooltip="random replaces the plan with random queries, as in the paper; noise adds noise to it; "
                    "dropout blanks some of its queries; zero fades them all.",
                ),
                io.Float.Input(
                    "strength",
                    default=1.0,
                    min=0.0,
                    max=1.0,
                    step=0.05,
                    tooltip="0 changes nothing; 1 is the full effect.",
                ),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=MAX_SEED,
                    control_after_generate=True,
                    tooltip="Chooses the random queries, the noise or the blanked queries.",
                ),
            ],
            outputs=[QsSocket.Output("qs", tooltip="The damaged plan.")],
        )

    @classmethod
    def execute(cls, qs: Encoded, mode: Perturbation, strength: float, seed: int) -> io.NodeOutput:
        return io.NodeOutput(qs.carrying(perturb(qs.queries, mode, strength, seed)))
