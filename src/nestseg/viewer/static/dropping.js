// Files and folders, dropped or picked, on their way to the server.

import { $, busy, complain } from "./page.js";
import { address, ask } from "./server.js";

const AT_ONCE = 4;

/** `opened` is given the numbers of the scans that were found, and the problems with the rest. */
export function acceptFiles(opened) {
  const take = (listing) =>
    busy("Copying…", async (say) => {
      complain("");
      await opened(await upload(await listing, say), say);
    });

  for (const kind of /** @type {const} */ (["files", "folder"])) {
    $(`pick-${kind}`).onclick = () => $(kind).click();
    $(kind).onchange = () => {
      take([...$(kind).files].map((file) => ({ file, name: file.webkitRelativePath || file.name })));
      $(kind).value = "";
    };
  }
  document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = (event) => event.relatedTarget || document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    event.preventDefault();
    document.body.classList.remove("dropping");
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    take(filesIn(entries));
  };
}

async function filesIn(entries) {
  const found = [];
  for (const entry of entries) {
    if (entry.isFile) {
      found.push({ file: await new Promise(entry.file.bind(entry)), name: entry.fullPath.slice(1) });
      continue;
    }
    const reader = entry.createReader();
    // A folder is listed a hundred entries at a time.
    for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length; ) {
      found.push(...(await filesIn(batch)));
    }
  }
  return found;
}

async function upload(listing, say) {
  const files = listing.filter(({ name }) => !name.split("/").some((part) => part.startsWith(".")));
  if (!files.length) throw new Error("That holds no files. Drop a picture, a NIfTI file or a DICOM folder.");
  const bytes = files.reduce((sum, { file }) => sum + file.size, 0);
  const path = `uploads/${(await ask("POST", address("uploads", { files: files.length, bytes }))).upload}`;
  const [problems, uses] = [[], new Map()];
  const send = ({ file, name }) => {
    // Search results can hold one name twice.
    uses.set(name, (uses.get(name) ?? 0) + 1);
    const unique = uses.get(name) > 1 ? `(${uses.get(name)})/${name}` : name;
    return ask("PUT", address(path, { name: unique }), file).catch((error) => problems.push(error.status ? error.message : `${name}: could not be copied.`));
  };
  for (let done = 0; done < files.length; done += AT_ONCE) {
    say(`Copying ${done + 1} of ${files.length}…`);
    await Promise.all(files.slice(done, done + AT_ONCE).map(send));
  }
  say("Looking for scans…");
  const found = await ask("POST", path);
  return { cases: found.cases, problems: [...problems, ...found.problems] };
}
