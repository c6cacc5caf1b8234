// Finds the code blocks of Markdown in one pass. The parser is too slow to ask at each piece of a stream.

const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:[-+*]|\d{1,9}[.)])(?: {1,4}(?! )| |$)/;
const FENCE = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING_OR_RULE = /^ {0,3}(?:#{1,6}(?: |$)|(?:[-*_=] *){3,}$)/;
const MOST_NESTED = 20;

/** A quote, or a list item by the width of its marker. */
type Container = "quote" | number;

/** What is left of a line inside the containers that it continues, and how many those are. */
function inside(containers: Container[], line: string) {
  let [rest, depth] = [line, 0];
  for (const container of containers) {
    const width = container === "quote" ? QUOTE.exec(rest)?.[0].length : container;
    if (!width || (container !== "quote" && rest.slice(0, width).trim())) break;
    [rest, depth] = [rest.slice(width), depth + 1];
  }
  return { rest, depth };
}

/** The containers that a line opens, and what is left of it inside them. */
function opening(line: string) {
  const opened: Container[] = [];
  let rest = line;
  while (opened.length < MOST_NESTED && !HEADING_OR_RULE.test(rest)) {
    const marker = (QUOTE.exec(rest) ?? ITEM.exec(rest))?.[0];
    if (!marker) break;
    opened.push(marker.includes(">") ? "quote" : marker.length);
    rest = rest.slice(marker.length);
  }
  return { opened, rest };
}

/** Says of each line whether it is in a fenced or an indented code block. */
export function codeLines(lines: string[]) {
  let containers: Container[] = [];
  let fence: string | undefined;
  let isInParagraph = false;
  return lines.map((line) => {
    const { rest: text, depth } = inside(containers, line.trimEnd().replaceAll("\t", "    "));
    if (fence && depth === containers.length) {
      if (FENCE.exec(text)?.[0] === text && text.trimStart().startsWith(fence)) fence = undefined;
      return true;
    }
    const { opened, rest } = opening(text);
    fence = FENCE.exec(rest)?.[1];
    const isText = !!rest && !fence && !HEADING_OR_RULE.test(rest);
    // A paragraph goes on however its next line is indented.
    if (isInParagraph && isText && !opened.length) return false;
    containers = [...containers.slice(0, depth), ...opened].slice(0, MOST_NESTED);
    const isIndented = rest.startsWith("    ");
    isInParagraph = isText && !isIndented;
    return !!fence || isIndented;
  });
}
