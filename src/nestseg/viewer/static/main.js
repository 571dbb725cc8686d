// One page serves both commands. It keeps the parts that this one needs, and hands over to that mode.

import { currentCase, listCases, whenChosen } from "./cases.js";
import { $, busy, complain } from "./page.js";
import { oneAtATime, whenClosed } from "./server.js";
import { openCase, useMode } from "./slices.js";

$("dismiss").onclick = () => complain("");

whenClosed(
  oneAtATime(() =>
    busy("", async () => {
      const before = currentCase();
      await listCases();
      if (currentCase() !== before) openCase();
    }),
  ),
);

busy("", async () => {
  const session = await listCases();
  for (const part of document.querySelectorAll(session.project ? ".viewing" : ".painting")) part.remove();
  const { start } = await import(session.project ? "./painting.js" : "./results.js");
  useMode(await start(session));
  document.body.classList.add("ready");
  whenChosen(openCase);
  openCase();
});
