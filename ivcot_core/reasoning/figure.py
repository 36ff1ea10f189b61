"""A picture of how a reply was written: the order of its tokens, and the PDM curve of the paper's figure 3."""

from collections.abc import Callable, Sequence

from PIL import Image, ImageDraw

from ..analysis.canvas import Colour, Plot, write
from .lettering import LINE, lettered, paragraph
from .reply import Reply

_EARLY, _LATE = (255, 240, 160), (40, 60, 150)
_ANSWER, _GUIDED = (220, 40, 40), (0, 170, 90)
_WIDTH, _MARGIN, _PLOT = 480, 12, 150
_INNER = _WIDTH - 2 * _MARGIN
_CELL_HEIGHT, _PADDING_SIDE, _SWATCH = 46, 16, 44
_LONGEST_LABEL = 24
_Box = tuple[int, int, int, int]


def _shade(share: float) -> Colour:
    red, green, blue = (round(early + share * (late - early)) for early, late in zip(_EARLY, _LATE, strict=True))
    return red, green, blue


def _flow(widths: Sequence[int], height: int, top: int) -> list[_Box]:
    """Boxes laid out like words on a page."""
    boxes, left = [], _MARGIN
    for width in widths:
        if left + width > _WIDTH - _MARGIN:
            left, top = _MARGIN, top + height
        boxes.append((left, top, left + width - 3, top + height - 3))
        left += width
    return boxes


def _mark_answer(draw: ImageDraw.ImageDraw, box: _Box) -> None:
    draw.rectangle(box, outline=_ANSWER, width=3)


def _mark_guided(draw: ImageDraw.ImageDraw, box: _Box) -> None:
    _, top, right, _ = box
    draw.polygon([(right - 12, top), (right, top), (right, top + 12)], _GUIDED, "white")


def _settings_text(reply: Reply) -> str:
    settings = reply.settings
    parts = [f"{len(reply.tokens)} tokens in {reply.steps} steps", f"gamma (PSP) {settings.gamma:g}"]
    parts += [f"guidance (VRG) {settings.guidance:g}", f"{settings.preset} preset", f"score {settings.score}"]
    parts += [f"{settings.schedule} schedule", f"blocks of {settings.block_length}" if settings.blocks > 1 else ""]
    parts += [
        f"{name.replace('_', ' ')} {'on' if getattr(settings, name) else 'off'}" for name in ("think", "prefix_cache")
    ]
    return ", ".join(filter(None, parts))


class _Figure:
    """Drawn from the top down, on a page that is then cut to its content."""

    def __init__(self, reply: Reply) -> None:
        self._reply, self._top = reply, _MARGIN
        self._words = max((position + 1 for position, piece in enumerate(reply.pieces) if piece), default=0)
        self._padding = len(reply.tokens) - self._words
        height = 24 * LINE + _PLOT + self._words * _CELL_HEIGHT + self._padding
        self._page = Image.new("RGB", (_WIDTH, height), "white")
        self._draw = ImageDraw.Draw(self._page, "RGBA")

    def drawn(self) -> Image.Image:
        self._say(f"Question: {self._reply.question}")
        self._say(_settings_text(self._reply), "dimgrey")
        for note in self._reply.notes:
            self._say(note, "firebrick")
        self._tokens()
        self._legend()
        self._plot()
        return self._page.crop((0, 0, _WIDTH, self._top + _MARGIN))

    def _say(self, text: str, fill: str = "black") -> None:
        self._top = paragraph(self._draw, _MARGIN, self._top, _INNER, text, fill=fill)

    def _share(self, position: int) -> float:
        return self._reply.commit_steps[position] / max(self._reply.steps - 1, 1)

    def _tokens(self) -> None:
        """A dot stands for white space or a part of a character. The padding's cells are small, and have no text."""
        reply, draw, top = self._reply, self._draw, self._top + _MARGIN
        labels = [lettered(piece.strip() or "\N{MIDDLE DOT}") for piece in reply.pieces[: self._words]]
        labels = [(text[:_LONGEST_LABEL], font) for text, font in labels]
        widths = [max(round(font.getlength(text)) + 18, 38) for text, font in labels]
        boxes = _flow(widths, _CELL_HEIGHT, top)
        boxes += _flow([_PADDING_SIDE] * self._padding, _PADDING_SIDE, boxes[-1][3] + 3 if boxes else top)
        for position, box in enumerate(boxes):
            draw.rectangle(box, _shade(self._share(position)))
        for position, ((text, font), (left, y, right, _)) in enumerate(zip(labels, boxes, strict=False)):
            ink, middle = "white" if self._share(position) > 0.55 else "black", (left + right) / 2
            draw.text((middle, y + 14), text, ink, font, "mm")
            write(draw, middle, y + 33, str(reply.commit_steps[position] + 1), "mm", ink)
        if (answer := reply.answer_position) is not None:
            _mark_answer(draw, boxes[answer])
        for position in reply.guided_positions:
            _mark_guided(draw, boxes[position])
        self._top = boxes[-1][3] + _MARGIN

    def _key(self, mark: Callable[[ImageDraw.ImageDraw, _Box], None], text: str) -> None:
        box = (_MARGIN, self._top + 2, _MARGIN + _SWATCH - 10, self._top + LINE - 3)
        self._draw.rectangle(box, "whitesmoke")
        mark(self._draw, box)
        self._top = paragraph(self._draw, _MARGIN + _SWATCH, self._top, _INNER - _SWATCH, text)

    def _legend(self) -> None:
        def shades(draw: ImageDraw.ImageDraw, box: _Box) -> None:
            left, top, right, bottom = box
            for x in range(left, right + 1):
                draw.line((x, top, x, bottom), _shade((x - left) / (right - left)))

        def padding(draw: ImageDraw.ImageDraw, box: _Box) -> None:
            for left in (box[0] + 2, box[0] + 2 + _PADDING_SIDE):
                draw.rectangle((left, box[1] + 1, left + _PADDING_SIDE - 3, box[3] - 1), _shade(0.5))

        reply = self._reply
        self._key(shades, "The step of each token: light is early, dark is late.")
        if self._padding:
            self._key(padding, "The end of the reply, and the padding after it.")
        if (step := reply.answer_step) is not None:
            self._key(_mark_answer, f"The answer, unmasked at step {step + 1} (red line below).")
        changed = f"Guidance changed {len(reply.guided_positions)} of the {len(reply.tokens)} tokens."
        self._key(_mark_guided, changed if reply.settings.guidance else "Guidance was off, and changed no token.")

    def _plot(self) -> None:
        reply, top = self._reply, self._top + _MARGIN
        title = "PDM: how much each step's tokens depended on the picture" if reply.pdm else "PDM was not measured."
        plot = Plot(self._draw, (_MARGIN, top, _WIDTH - _MARGIN, top + _PLOT), title, reply.steps, highest=1)
        if reply.answer_step is not None:
            plot.mark(reply.answer_step, _ANSWER)
        plot.curve(reply.pdm_curve, _LATE)
        self._top = top + _PLOT


def unmasking_figure(reply: Reply) -> Image.Image:
    return _Figure(reply).drawn()


def unmasking_figures(replies: Sequence[Reply]) -> list[Image.Image]:
    """Padded to one size, as the pictures of a batch must be."""
    figures = list(map(unmasking_figure, replies))
    pages = [Image.new("RGB", (_WIDTH, max(figure.height for figure in figures)), "white") for _ in figures]
    for page, figure in zip(pages, figures, strict=True):
        page.paste(figure)
    return pages
