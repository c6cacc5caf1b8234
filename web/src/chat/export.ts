import { nameOf } from "~/files/paths";
import { saveFile } from "~/lib/browser";
import { t } from "~/lib/i18n";
import { attachmentsOf, textOf } from "./messages";
import { readAfter } from "./snapshot";
import { type Thread, titleOf } from "./threads";
import { type Part, partsOf, type Turn, turnsOf } from "./turns";

const listed = (names: string[]) => names.map((name) => `- \`${name}\``).join("\n");

function partAsMarkdown(part: Part) {
  if (part.kind === "text") return part.text;
  if (part.kind === "files") return listed(part.paths.map(nameOf));
  if (part.kind === "clarified") return `${part.question}\n\n${part.answer.replace(/^/gm, "> ")}`;
  return "";
}

function turnAsMarkdown(turn: Turn) {
  const question = turn.question?.content;
  const asked = question
    ? [textOf(question), listed(attachmentsOf(question).map((file) => file.filename))]
    : [];
  const section = (speaker: string, pieces: string[]) =>
    pieces.some(Boolean) ? [`## ${speaker}`, ...pieces] : [];
  return [...section(t("You"), asked), ...section("Sika", partsOf(turn).map(partAsMarkdown))];
}

export async function exportThread(thread: Thread) {
  const turns = turnsOf(await readAfter(thread.thread_id, 0));
  const pieces = [`# ${titleOf(thread)}`, ...turns.flatMap(turnAsMarkdown)];
  saveFile(
    `${titleOf(thread)}.md`,
    new Blob([`${pieces.filter(Boolean).join("\n\n")}\n`], { type: "text/markdown" }),
  );
}
