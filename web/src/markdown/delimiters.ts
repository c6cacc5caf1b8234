const CODE = /(?<fence>`{3,}|~{3,})[\s\S]*?(?:\k<fence>|(?![\s\S]))|(?<ticks>`{1,2})[^\n]*?\k<ticks>/;
const OWN_LINE =
  /^(?<indent>[ \t]*)(?:\\\[(?<bracketed>(?:[^\\]|\\[^[\]])+)\\\]|\$\$(?<doubled>[^$\n]+)\$\$)[ \t]*$/;
const KEPT = /\\[\\$]|\$\$[^$]*\$\$/;
// As in Pandoc, "$5 or $10" is money: a formula hugs its dollars, and no digit or letter follows it.
const IN_LINE =
  /\\\((?<parenthesised>[^\n]{1,1000}?)\\\)|(?<!\w)\$(?<single>[^\s$`](?:[^$\n`]*[^\s$\\`])?)\$(?![\w$])/;

const ANY = new RegExp([CODE, OWN_LINE, KEPT, IN_LINE].map((pattern) => pattern.source).join("|"), "gm");

/** Models write maths in four ways. The parser is given the one that cannot be taken for money. */
export function withDollarMaths(markdown: string) {
  return markdown.replace(ANY, (found, ...rest) => {
    const { indent, bracketed, doubled, parenthesised, single } = rest.at(-1) as Record<
      string,
      string | undefined
    >;
    const [block, inline] = [bracketed ?? doubled, parenthesised ?? single];
    if (block) return `${indent}$$\n${indent}${block.trim()}\n${indent}$$`;
    return inline ? `$$${inline.trim()}$$` : found;
  });
}
