// Lets Load Queries take a file from the user's computer, by a button or by dropping it on the node.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const SUFFIX = ".queries";

function refuse(detail) {
  app.extensionManager.toast.add({ severity: "error", summary: "Load Queries", detail });
}

async function upload(node, file) {
  if (!file.name.endsWith(SUFFIX)) return refuse(`Choose a ${SUFFIX} file, which ${file.name} is not.`);
  const body = new FormData();
  body.append("image", file); // ComfyUI's upload takes any file, and numbers a name that is taken
  const reply = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!reply.ok) return refuse(`Copy ${file.name} to ComfyUI's input folder. Its upload failed (HTTP ${reply.status}).`);
  const choice = `${(await reply.json()).name} [input]`;
  const widget = node.widgets.find(({ name }) => name === "file");
  if (!widget.options.values.includes(choice)) widget.options.values.push(choice);
  widget.value = choice;
  widget.callback?.(choice);
  node.setDirtyCanvas(true);
}

app.registerExtension({
  name: "IVCoT.UploadQueries",
  nodeCreated(node) {
    if (node.comfyClass !== "IVCoTLoadQueries") return;
    const choose = () => {
      const chooser = Object.assign(document.createElement("input"), { type: "file", accept: SUFFIX });
      chooser.onchange = () => upload(node, chooser.files[0]);
      chooser.click();
    };
    const button = node.addWidget("button", "upload", null, choose, { serialize: false });
    Object.assign(button, { label: "choose file to upload", serialize: false });
    node.onDragOver = (event) => event.dataTransfer.types.includes("Files");
    node.onDragDrop = ({ dataTransfer: { files } }) => {
      const file = [...files].find(({ name }) => name.endsWith(SUFFIX));
      if (file) upload(node, file);
      return Boolean(file); // any other file may be a workflow, for the canvas
    };
  },
});
