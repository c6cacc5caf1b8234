import { codeLines } from "./code-lines";

const CODE = /(?<ticks>`{1,3})[^\n]*?\k<ticks>/;
const OWN_LINE =
  /^(?<indent>[ \t]*)(?:\\\[(?<bracketed>(?:[^\\]|\\[^[\]])+)\\\]|\$\$(?<doubled>[^$\n]+)\$\$)[ \t]*$/;
const KEPT = /\\[\\$]|\$\$[^$]*\$\$/;
// As in Pandoc, "$5 or $10" is money: a formula hugs its dollars, and no digit or letter follows it.
const IN_LINE =
  /\\\((?<parenthesised>[^\n]{1,1000}?)\\\)|(?<!\w)\$(?<single>[^\s$`](?:[^$\n`]*[^\s$\\`])?)\$(?![\w$])/;
const BRACKETED_IN_LINE = /\\\[(?<displayed>(?:[^\\$`\n]|\\[^[\]]|\n(?![ \t]*\n)){1,1000})\\\]/;

const ANY = new RegExp(
  [CODE, OWN_LINE, KEPT, IN_LINE, BRACKETED_IN_LINE].map((pattern) => pattern.source).join("|"),
  "gm",
);

// `\[` is also how Markdown escapes a bracket. Amid text it opens a formula only if that is padded or has a sign
// of maths. On a line of its own it does, unless it holds the numbers of sources or plain words.
const SIGN_OF_MATHS = /^\s+\S.*\s$|\\[a-z]{2}|[\w)}] ?[=<>+^] ?[-\w({\\]|\b[a-z]_[\w{]/is;
const LABEL = /^(?:\d[\d, –-]*|\p{L}{3}[\p{L} ]*)$/u;

function rewritten(found: string, groups: Record<string, string | undefined>) {
  const { indent, bracketed, doubled, parenthesised, single, displayed } = groups;
  const [block, inline] = [bracketed ?? doubled, parenthesised ?? single];
  if (bracketed && (LABEL.test(bracketed) || !bracketed.trim())) return found;
  if (block) return `${indent}$$\n${indent}${block.trim()}\n${indent}$$`;
  if (displayed && SIGN_OF_MATHS.test(displayed)) {
    return `$$\\displaystyle ${displayed.replace(/\n[ \t>]*/g, " ").trim()}$$`;
  }
  return inline ? `$$${inline.trim()}$$` : found;
}

/** Models write maths in four ways. The parser is given the one that cannot be taken for money. */
export function withDollarMaths(markdown: string) {
  const lines = markdown.split("\n");
  const isCode = codeLines(lines);
  const parts: string[] = [];
  for (let start = 0, end = 1; end <= lines.length; end++) {
    if (isCode[end] === isCode[start]) continue;
    const part = lines.slice(start, end).join("\n");
    parts.push(isCode[start] ? part : part.replace(ANY, (found, ...rest) => rewritten(found, rest.at(-1))));
    start = end;
  }
  return parts.join("\n");
}
