"""Nodes that put questions to a reasoner or a judge."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io, ui
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..ivcot_core.errors import IVCoTError
from ..ivcot_core.limits import MAX_REPLY_TOKENS, MAX_VISUAL_GUIDANCE
from ..ivcot_core.reasoning.figure import unmasking_figures
from ..ivcot_core.reasoning.ranking import DEFAULT_THRESHOLD
from ..ivcot_core.reasoning.reply import Reply
from ..ivcot_core.reasoning.settings import INTERACTIVE, PRESETS, SCHEDULES, SCORES, Preset, Score, Settings
from ..ivcot_core.reasoning.sheet import ranking_sheet
from .images import as_pictures, as_tensor
from .page import shown
from .reasoner_loader import REASONING_CATEGORY, ReasonerSocket

if TYPE_CHECKING:
    from .native.judge import NativeJudge
    from .native.reasoner import NativeReasoner

ReplySocket = io.Custom("IVCOT_REPLY")
_DEFAULT = replace(INTERACTIVE, pdm=True)  # Unmasking Order may be connected later
_AUTO = "auto"
_SWITCH = {_AUTO: None, "on": True, "off": False}


def _reasoner_input() -> io.Input:
    return ReasonerSocket.Input("reasoner", tooltip="From Load Reasoner.")


def _decoding_inputs() -> list[io.Input]:
    tokens: dict[str, Any] = {"min": 1, "max": MAX_REPLY_TOKENS}
    rare: dict[str, Any] = {"optional": True, "advanced": True}
    return [
        io.Int.Input("length", default=_DEFAULT.length, **tokens, tooltip="Tokens in the reply. More leave more room."),
        io.Int.Input("steps", default=_DEFAULT.steps, **tokens, tooltip="At most the length. Fewer are faster."),
        io.Float.Input(
            "gamma",
            default=_DEFAULT.gamma,
            min=0,
            max=1,
            step=0.05,
            tooltip="Position and Step Penalty: holds back the end of the reply, so that the reasoning comes before "
            "the answer. 0 turns it off.",
        ),
        io.Float.Input(
            "guidance",
            default=_DEFAULT.guidance,
            min=0,
            max=MAX_VISUAL_GUIDANCE,
            step=0.05,
            tooltip="Visual Reasoning Guidance: favours the words that the picture makes likelier. 0 turns it off, and "
            "with pdm off it is up to twice as fast.",
        ),
        io.Boolean.Input(
            "think", default=_DEFAULT.think, **rare, tooltip="Adds the model's own request to reason before it answers."
        ),
        io.Int.Input(
            "block",
            default=0,
            min=0,
            max=MAX_REPLY_TOKENS,
            **rare,
            tooltip="Writes blocks of this many tokens in turn. It must divide the length. 0 is one block.",
        ),
        io.Combo.Input(
            "score", list(SCORES), default=_DEFAULT.score, **rare, tooltip="Which tokens are unmasked first."
        ),
        io.Combo.Input(
            "schedule",
            [_AUTO, *SCHEDULES],
            default=_AUTO,
            **rare,
            tooltip="shift unmasks few tokens at first and many at the end. auto is shift for LaViDa only.",
        ),
        io.Combo.Input(
            "prefix_cache",
            list(_SWITCH),
            default=_AUTO,
            **rare,
            tooltip="Reads the picture and the question once, which is much faster. auto is on for LaViDa, which was "
            "trained for it, and off for MMaDA.",
        ),
        io.Boolean.Input("pdm", default=_DEFAULT.pdm, **rare, tooltip="Measures the curve that Unmasking Order draws."),
        io.Combo.Input(
            "preset",
            list(PRESETS),
            default=_DEFAULT.preset,
            optional=True,
            tooltip="fast also unmasks every token that the model is sure of, and stops at the end of the reply, in "
            "a fraction of the steps. standard is the paper's decoding.",
        ),
    ]


class AskPicture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTAsk",
            display_name="Ask a Picture",
            category=REASONING_CATEGORY,
            description="Answers a question about a picture, reasoning first.",
            search_aliases=["vqa", "caption", "question"],
            inputs=[
                _reasoner_input(),
                io.Image.Input(
                    "image",
                    tooltip="Each picture of a batch is asked in turn. Load Image drops transparency; restore it with "
                    "Join Image with Alpha, and it counts as white.",
                ),
                io.String.Input("question", multiline=True, placeholder="question", tooltip="What you want to know."),
                *_decoding_inputs(),
            ],
            outputs=[
                io.String.Output("reasoning", is_output_list=True, tooltip="What the model wrote before its answer."),
                io.String.Output(
                    "answer",
                    is_output_list=True,
                    tooltip="The answer, or all of a reply that marks none. Empty if the reply was cut off before it.",
                ),
                ReplySocket.Output("reply", tooltip="For Unmasking Order."),
                io.Boolean.Output("cut_off", is_output_list=True, tooltip="Whether the reply ran out of room."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        reasoner: "NativeReasoner | NativeJudge",
        image: Tensor,
        question: str,
        length: int,
        steps: int,
        gamma: float,
        guidance: float,
        think: bool = _DEFAULT.think,
        block: int = 0,
        score: Score = _DEFAULT.score,
        schedule: Any = _AUTO,
        prefix_cache: str = _AUTO,
        pdm: bool = _DEFAULT.pdm,
        preset: Preset = _DEFAULT.preset,
    ) -> io.NodeOutput:
        if not hasattr(reasoner, "ask"):
            raise IVCoTError(
                "A judge only ranks pictures, in Pick Best. Choose demo, MMaDA or LaViDa in Load Reasoner."
            )
        settings = Settings(
            think=think,
            length=length,
            steps=steps,
            block=block or None,
            gamma=gamma,
            guidance=guidance,
            score=score,
            schedule=None if schedule == _AUTO else schedule,
            prefix_cache=_SWITCH[prefix_cache],
            pdm=pdm,
            preset=preset,
        )
        replies = reasoner.ask(as_pictures(image), question, settings)
        texts = ["\n".join([reply.text, *reply.notes]) for reply in replies]
        text = "\n".join(f"{n}. {text}" if len(texts) > 1 else text for n, text in enumerate(texts, start=1))
        reasonings, answers, cut_off = map(
            list, zip(*((r.reasoning, r.answer, r.cut_off) for r in replies), strict=True)
        )
        return io.NodeOutput(reasonings, answers, replies, cut_off, ui=ui.PreviewText(text))


class UnmaskingOrder(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTUnmaskingOrder",
            display_name="Unmasking Order",
            category=REASONING_CATEGORY,
            description="Draws the order in which a reply was written, and how much each step relied on the picture.",
            inputs=[ReplySocket.Input("reply", tooltip="From Ask a Picture.")],
            outputs=[io.Image.Output("figure", tooltip="One for each picture that was asked.")],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, reply: list[Reply]) -> io.NodeOutput:
        figures = as_tensor(unmasking_figures(reply))
        return io.NodeOutput(figures, ui=shown(pictures=figures))


class PickBest(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="IVCoTPickBest",
            display_name="Pick Best",
            category=REASONING_CATEGORY,
            description="Ranks pictures by the probability that each shows the prompt, and says what failed.",
            search_aliases=["rank", "judge", "best of n"],
            inputs=[
                _reasoner_input(),
                io.Image.Input("images", tooltip="The candidates, from any generator."),
                io.String.Input("prompt", multiline=True, placeholder="prompt", tooltip="What they should show."),
                io.Float.Input(
                    "threshold",
                    default=DEFAULT_THRESHOLD,
                    min=0,
                    max=1,
                    step=0.05,
                    optional=True,
                    tooltip="A picture matches if it scores this much. At 0 the best one always does.",
                ),
            ],
            outputs=[
                io.Image.Output("best", tooltip="The highest score, even if no picture matches."),
                io.Image.Output("ranked", tooltip="The whole batch, best first."),
                io.Float.Output("scores", is_output_list=True, tooltip="The ranked pictures' probabilities."),
                io.Boolean.Output("matched", tooltip="Whether any picture matches, for If/Else Switch."),
                io.Image.Output(
                    "best_match", tooltip="The best picture if it matches. If not, the nodes that it feeds are skipped."
                ),
                io.Image.Output(
                    "sheet", tooltip="The candidates numbered, with their scores and what failed, for Show Pictures."
                ),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(
        cls, reasoner: "NativeReasoner | NativeJudge", images: Tensor, prompt: str, threshold: float = DEFAULT_THRESHOLD
    ) -> io.NodeOutput:
        ranking = reasoner.rank(pictures := as_pictures(images), prompt, threshold)
        ranked, scores = images[ranking.order], [ranking.candidates[index].score for index in ranking.order]
        best_match = ranked[:1] if ranking.matched else ExecutionBlocker(None)
        sheet = as_tensor([ranking_sheet(ranking, pictures)])
        return io.NodeOutput(
            ranked[:1], ranked, scores, ranking.matched, best_match, sheet, ui=ui.PreviewText(str(ranking))
        )
