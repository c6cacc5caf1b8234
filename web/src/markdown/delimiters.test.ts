import { expect, test } from "vitest";
import { withDollarMaths } from "./delimiters";

test.each([
  ["So \\( a^2 + b^2 \\) holds.", "So $$a^2 + b^2$$ holds."],
  ["Let $x$ and $y_1 + 2$ be real.", "Let $$x$$ and $$y_1 + 2$$ be real."],
  ["面积是$\\pi r^2$。", "面积是$$\\pi r^2$$。"],
  ["It costs $5, so $n$ cost more.", "It costs $5, so $$n$$ cost more."],
  ["`$a$` gives $a$", "`$a$` gives $$a$$"],
  ["\\[ E = mc^2 \\]", "$$\nE = mc^2\n$$"],
  ["$$E = mc^2$$", "$$\nE = mc^2\n$$"],
  ["Then:\n\\[\na = 1 \\\\\nb = 2\n\\]\nDone.", "Then:\n$$\na = 1 \\\\\nb = 2\n$$\nDone."],
  ["\\[\na = 1 \\\\[4pt]\nb = 2\n\\]", "$$\na = 1 \\\\[4pt]\nb = 2\n$$"],
  ["1. Solve\n   \\[ x = 1 \\]", "1. Solve\n   $$\n   x = 1\n   $$"],
  ["So \\[ x \\] and \\[a^2=b\\].", "So $$\\displaystyle x$$ and $$\\displaystyle a^2=b$$."],
  ["- \\[\\frac12\\] \\[1\\]", "- $$\\displaystyle \\frac12$$ \\[1\\]"],
  ["> So: \\[\n> a = 1\n> \\]", "> So: $$\\displaystyle a = 1$$"],
  ["1. One\n\n    Let $a$\n    - and $b$", "1. One\n\n    Let $$a$$\n    - and $$b$$"],
  ["Let\n    $a$", "Let\n    $$a$$"],
  ["    ```\n\n$a$", "    ```\n\n$$a$$"],
  ["- ```\n  $a$\n  ```\n\n$a$", "- ```\n  $a$\n  ```\n\n$$a$$"],
])("%j is maths", (markdown, expected) => {
  expect(withDollarMaths(markdown)).toBe(expected);
});

test.each([
  ["money", "It costs $5 or $10."],
  ["a range of prices", "About $5-$10, or US$20 to US$30."],
  ["prices in a table", "| $5 | $10 |"],
  ["shell variables", "Add $HOME/bin:$PATH to it."],
  ["escaped dollars", "From \\$x\\$ on."],
  ["escaped brackets in a line", "See \\[1\\] and \\[2\\]."],
  ["a line of citations", "\\[1\\] Knuth, and \\[2\\]"],
  [
    "other escaped brackets",
    "A \\[sic\\], \\[1-3\\], \\[ \\], \\[x\\], \\[^1\\], \\[C++\\] or \\[file_name\\]",
  ],
  ["escaped brackets on their own line", "\\[1\\]\n\\[Music\\]\n\\[ \\]"],
  ["indented code", "Run:\n\n    echo $a$\n\n\t\\[ x \\]"],
  ["indented code after a heading", "# Run\n    echo $a$"],
  ["indented code in a list and in a quote", "- Run:\n\n      echo $a$\n\n>     echo $a$"],
  ["code in a line", "Run `echo $a$` or ``\\(b\\)``."],
  ["a block of code", "```tex\n\\[ x \\]\n$y$\n```"],
  ["a block of code within another", "````md\n```\n$y$\n```\n````"],
  ["a block of code that is still streaming", "~~~sh\necho $a$"],
  ["a formula that is still streaming", "So \\( a^2 +"],
  ["maths in the parser's own form", "So $$x$$ is\n$$\ny\n$$"],
])("%s: left alone", (_, markdown) => {
  expect(withDollarMaths(markdown)).toBe(markdown);
});

test.each(["\\[ a ", "\\( ", "$a ", "`", " ", "- ", "> ", "\n", "\n    a", "\n\\[", "\\[ \n"])(
  "%j, 100,000 times over, is left alone",
  (piece) => {
    const markdown = `${piece.repeat(100_000)}x`;
    expect(withDollarMaths(markdown)).toBe(markdown);
  },
);
