// Remark plugins for what models write and plain Markdown would show otherwise than they mean it.

import type { Nodes, Root, RootContent } from "mdast";

const BREAK_TAG = /^<br\s*\/?>$/i;
const CITATION = /^citation:\s*/i;

/** Puts what `change` gives in place of each node below `parent`, in one pass. */
function replaceNodes(parent: Nodes, change: (node: RootContent) => RootContent | RootContent[]) {
  if (!("children" in parent)) return;
  for (const child of parent.children) replaceNodes(child, change);
  parent.children = parent.children.flatMap(change);
}

/** Keeps single line breaks, also in HTML, which is shown as text. */
export const remarkLineBreaks = () => (tree: Root) =>
  replaceNodes(tree, (node) => {
    if ((node.type !== "text" && node.type !== "html") || !node.value.includes("\n")) return node;
    const lines = node.value.split(/\r?\n/);
    return lines.flatMap((value): RootContent[] => [{ type: "break" }, { type: "text", value }]).slice(1);
  });

/** Reads `<br>` in a table cell, which has no other way to break a line. */
export const remarkCellBreaks = () => (tree: Root) =>
  replaceNodes(tree, (node) => {
    if (node.type === "tableCell") {
      replaceNodes(node, (part) =>
        part.type === "html" && BREAK_TAG.test(part.value) ? { type: "break" } : part,
      );
    }
    return node;
  });

/** Shows DeerFlow's `[citation:Title](url)`, which its skills and old chats have, as a link with that title. */
export const remarkCitations = () => (tree: Root) =>
  replaceNodes(tree, (node) => {
    if (node.type !== "link") return node;
    const [first] = node.children;
    if (first?.type === "text") first.value = first.value.replace(CITATION, "");
    return node;
  });
