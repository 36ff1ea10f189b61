// The panel at the foot of a node, which holds its text, files and pictures, or its error. Nothing is read as HTML.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const MARGIN = 8;
const GAP = 8;
const MAX_TEXT_HEIGHT = 240; // more text scrolls, unless the node is made taller
const MIN_PICTURES_HEIGHT = 160;
const panels = new Map(); // node → Panel

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const address = (file) => api.apiURL(`/view?${new URLSearchParams(file)}`);

/** The last sentence of a message's first line says what to do, and is shown first. */
function actionFirst(message) {
  const [line, ...details] = message.trim().split("\n");
  const sentences = line.split(/(?<=\.) (?=[A-Z])/);
  return [element("strong", {}, sentences.pop()), [sentences.join(" "), ...details].join("\n").trim()];
}

function downloadLink(file) {
  const path = [file.type, file.subfolder, file.filename].filter(Boolean).join("/");
  return element("a", { href: address(file), download: file.filename }, `Download ${path}`);
}

function words({ error, output }) {
  if (error) return actionFirst(error);
  return [(output.summary ?? output.text ?? []).join("\n").trim(), ...(output.queries ?? []).map(downloadLink)];
}

/** The number of columns at which `count` pictures of this shape are largest in the box. */
function bestColumns(count, aspect, width, height) {
  const side = (cells, length) => (length - GAP * (cells - 1)) / cells;
  const widths = Array.from({ length: count }, (_, index) =>
    Math.min(side(index + 1, width), side(Math.ceil(count / (index + 1)), height) * aspect),
  );
  const largest = Math.max(...widths);
  return [widths.indexOf(largest) + 1, largest];
}

class Panel {
  constructor(node) {
    this.node = node;
    this.heightBefore = node.size[1];
    this.text = element("div", { className: "ivcot-text" });
    this.pictures = element("div", { className: "ivcot-pictures" });
    this.box = element("div", { className: "ivcot-panel" }, this.text, this.pictures);
    this.widget = node.addDOMWidget("ivcot_panel", "ivcot_panel", this.box, {
      serialize: false,
      hideOnZoom: false,
      margin: MARGIN,
      getMinHeight: () => this.minHeight(),
    });
    this.widget.serialize = false; // the option keeps it out of the prompt, and this out of the saved workflow
    this.observer = new ResizeObserver(() => this.arrange());
    [this.text, this.pictures].forEach((part) => this.observer.observe(part));
  }

  minHeight() {
    const pictures = this.pictures.childElementCount ? MIN_PICTURES_HEIGHT : 0;
    return Math.min(this.text.offsetHeight, MAX_TEXT_HEIGHT) + pictures + 2 * MARGIN;
  }

  show(result) {
    if (result === this.result) return;
    this.result = result;
    this.box.classList.toggle("ivcot-error", Boolean(result.error));
    this.text.replaceChildren(...words(result).filter(Boolean));
    const figures = (result.output?.pictures ?? []).map((file) => {
      const picture = element("img", { src: address(file), onload: () => this.arrange() });
      return element("a", { href: address(file), target: "_blank" }, picture);
    });
    this.pictures.replaceChildren(...figures);
    if (result.error) this.reveal();
  }

  /** A long message makes the node grow over the one below it. */
  reveal() {
    if (this.node.collapsed) this.node.collapse();
    if (this.node.graph === app.canvas.graph) app.canvas.bringToFront(this.node);
  }

  arrange() {
    const { childElementCount: count, clientWidth, clientHeight, style } = this.pictures;
    const first = this.pictures.querySelector("img");
    if (first?.naturalWidth) {
      const [columns, width] = bestColumns(count, first.naturalWidth / first.naturalHeight, clientWidth, clientHeight);
      style.gridTemplateColumns = `repeat(${columns}, ${Math.floor(width)}px)`;
      style.gap = `${GAP}px`;
      style.imageRendering = width > 2 * first.naturalWidth ? "pixelated" : "auto";
    }
    this.node.setDirtyCanvas(true, true);
  }

  remove() {
    const { node, widget } = this;
    const hasGrown = widget.computedHeight <= this.minHeight() && node.size[1] > this.heightBefore;
    this.observer.disconnect();
    if (!node.graph) return;
    node.removeWidget(widget);
    if (hasGrown) node.setSize([node.size[0], this.heightBefore]);
    node.setDirtyCanvas(true, true);
  }
}

/** Give each of these nodes its result, and take the panels off all others. */
export function showPanels(results) {
  const hasContent = (result) => result && (words(result).some(Boolean) || result.output.pictures?.length);
  for (const [node, panel] of panels) {
    if (hasContent(results.get(node))) continue;
    panel.remove();
    panels.delete(node);
  }
  for (const [node, result] of results) {
    if (!hasContent(result)) continue;
    if (!panels.has(node)) panels.set(node, new Panel(node));
    panels.get(node).show(result);
  }
}

document.head.append(element("link", { rel: "stylesheet", href: new URL("panel.css", import.meta.url) }));
