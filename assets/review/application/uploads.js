// Copying dropped or chosen photos to the server. An upload is a pair of a relative path and a File.
import { createButton } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";
import { UserError, showError } from "../shared/messages.js";
import { postJson, sendRequest } from "./api.js";
import { addProgressRow } from "./jobs.js";
import { state } from "./state.js";

const MAX_LISTED_FAILURE_COUNT = 5;

async function listEntryFiles(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader(), uploads = [];
  for (let entries; (entries = await new Promise(reader.readEntries.bind(reader))).length;) {
    uploads.push(...(await Promise.all(entries.map(listEntryFiles))));
  }
  return uploads.flat(1);
}

export const listChosenFiles = (files) => [...files].map((file) => [file.webkitRelativePath || file.name, file]);

/** Resolve to the uploads of a drop, with everything below its directories. */
export async function listDroppedFiles({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? (await Promise.all(entries.map(listEntryFiles))).flat(1) : listChosenFiles(files);
}

/** Resolve to the id of the upload, or undefined if it was cancelled. A refused file is reported, and the rest go on. */
export async function uploadFiles(uploads) {
  if (!uploads.length) throw new UserError("That holds no files. Drop photos, or a directory of them.");
  const { id } = await postJson("uploads"), failures = [];
  let isCancelled = false;
  const row = addProgressRow("Copying photos", createButton("Cancel", () => (isCancelled = true)));
  try {
    for (const [index, [name, file]] of uploads.entries()) {
      row.update(`${index + 1} of ${uploads.length}`, index, uploads.length);
      if (file.size > state.max_upload_bytes) failures.push(`${name} is too large. Choose its directory instead.`);
      else await sendRequest("PUT", `uploads/${id}`, { parameters: { name }, body: file }).catch((error) => {
        if (!["invalid", "too_large"].includes(error.code)) throw error;
        failures.push(error.message);
      });
      if (isCancelled) return;
    }
  } finally {
    row.element.remove();
  }
  const message = [`${formatCount(failures.length, "file")} left out:`, ...failures.slice(0, MAX_LISTED_FAILURE_COUNT)].join("\n");
  if (failures.length === uploads.length) throw new UserError(message);
  if (failures.length) showError(message);
  return id;
}
