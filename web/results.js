// Keeps what each run has said about each node, with the workflow tab that queued the run.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { showPanels } from "./panel.js";

const runs = new Map(); // prompt id → { workflow, prompt }
const results = new WeakMap(); // workflow → Map(execution id → { output or error, inputs })
let submitted = Promise.resolve();

const activeWorkflow = () => app.extensionManager.workflow.activeWorkflow;
const isOurs = (type) => type?.startsWith("IVCoT");

function resultsOf(workflow) {
  if (!results.has(workflow)) results.set(workflow, new Map());
  return results.get(workflow);
}

/** The subgraph nodes that an id such as "7:3" leads through, and then its own node. */
function nodesAlong(id) {
  let graph = app.rootGraph;
  return id.split(":").map((step) => {
    const node = graph?.getNodeById(step);
    graph = node?.subgraph;
    return node;
  });
}

function render() {
  const panels = new Map();
  for (const [id, result] of results.get(activeWorkflow()) ?? []) {
    const nodes = nodesAlong(id);
    if (result.error) nodes.forEach((node) => node && panels.set(node, result));
    else if (isOurs(nodes.at(-1)?.type)) panels.set(nodes.at(-1), result);
  }
  showPanels(panels);
}

function watchSubmissions() {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = function (number, data, ...rest) {
    const workflow = activeWorkflow();
    const reply = queuePrompt.call(this, number, data, ...rest);
    const noted = reply.then(
      ({ prompt_id }) => runs.set(prompt_id, { workflow, prompt: data.output }),
      () => results.delete(workflow) && render(),
    );
    submitted = submitted.then(() => noted);
    return reply;
  };
}

/** A run's first events can overtake the reply that names it. A run from before a reload goes to the open tab. */
function on(event, update) {
  api.addEventListener(event, async ({ detail }) => {
    await submitted;
    if (!runs.has(detail.prompt_id)) runs.set(detail.prompt_id, { workflow: activeWorkflow(), prompt: {} });
    const { workflow, prompt } = runs.get(detail.prompt_id);
    update(resultsOf(workflow), detail, (id) => JSON.stringify(prompt[id]?.inputs));
    render();
  });
}

function keepOutput(kept, { node, output }, inputsOf) {
  if (output) kept.set(node, { output, inputs: inputsOf(node) });
}

/** Cached nodes keep their text, which a failing run would not repeat. Bare pictures stay while the run lasts. */
function dropOutdated(kept, { prompt_id, nodes: cached }, inputsOf) {
  for (const [id, result] of kept) {
    const isCurrent = cached.includes(id) && result.inputs === inputsOf(id);
    const isWordless = result.output?.summary?.join("") === "";
    if (result.error || !(isCurrent || isWordless)) kept.delete(id);
    else if (!isCurrent) result.lastsUntil = prompt_id;
  }
}

function dropUnreplaced(kept, { prompt_id }) {
  for (const [id, result] of kept) if (result.lastsUntil === prompt_id) kept.delete(id);
}

function keepError(kept, { node_id, node_type, exception_type, exception_message }) {
  if (exception_type.includes("ivcot_core") || isOurs(node_type)) kept.set(node_id, { error: exception_message });
}

app.registerExtension({
  name: "IVCoT.Results",
  setup() {
    watchSubmissions();
    on("execution_cached", dropOutdated);
    on("ivcot.status", keepOutput);
    on("executed", keepOutput);
    on("execution_error", keepError);
    for (const ending of ["success", "error", "interrupted"]) on(`execution_${ending}`, dropUnreplaced);
  },
  onNodeOutputsUpdated: render, // a tab switch or an undo has rebuilt the nodes
});
