// Markdown from a model or a file. HTML in it is shown as text, and only the thread's own images are loaded.

import clsx from "clsx";
import type { Element } from "hast";
import { ImageOff } from "lucide-react";
import { createContext, memo, type ReactNode, use } from "react";
import remarkCjk from "remark-cjk-friendly";
import remarkGfm from "remark-gfm";
import remarkMath from "remark-math";
import { type Components, Streamdown, type StreamdownProps } from "streamdown/core";
import { FilesContext } from "~/files/context";
import { fileUrl, OUTPUTS, pageIn, resolvePath } from "~/files/paths";
import { t } from "~/lib/i18n";
import { Boundary } from "~/ui/boundary";
import { Scroller } from "~/ui/scroller";
import { CodeBlock } from "./code";
import { withDollarMaths } from "./delimiters";
import { Diagram } from "./diagram";
import { Maths } from "./maths";
import { remarkCellBreaks, remarkCitations, remarkLineBreaks } from "./plugins";

/** The folder that relative paths start from. */
export const FolderContext = createContext(OUTPUTS);

/** Says which version of its file a picture shows. Under one address, a browser keeps the first that it got. */
export const PictureQueryContext = createContext("");

/** Drawing Markdown is slow enough that more than this would freeze the page. */
export const MOST_MARKDOWN_CHARS = 200_000;

const OUTSIDE = /^(https?:\/\/|mailto:)/i;

function Anchor({ href = "", children }: { href?: string; children?: ReactNode }) {
  const { open } = use(FilesContext);
  const path = resolvePath(href, use(FolderContext));
  if (path) {
    return (
      <button type="button" className="link text-left" onClick={() => open(path, pageIn(href))}>
        {children}
      </button>
    );
  }
  if (!OUTSIDE.test(href)) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer noopener" className="link">
      {children}
    </a>
  );
}

/** The address of an outside image could carry off whatever the model has read, so it is only a link. */
function Picture({ src = "", alt }: { src?: string; alt?: string }) {
  const owners = use(FilesContext);
  const path = resolvePath(src, use(FolderContext));
  const query = use(PictureQueryContext);
  if (path) {
    const url = `${fileUrl(owners, path)}?${query}`;
    return <img src={url} alt={alt ?? ""} className="my-2 max-h-120 rounded-xl border" />;
  }
  return (
    <Anchor href={src}>
      <ImageOff className="mr-1 inline align-[-2px]" />
      {alt || t("Image")}
    </Anchor>
  );
}

function sourceOf(code: Element | undefined) {
  const text = code?.children.map((child) => (child.type === "text" ? child.value : "")).join("") ?? "";
  return {
    text: text.replace(/\n$/, ""),
    language: String(code?.properties.className ?? "").match(/language-([^,]+)/)?.[1],
  };
}

const PLAIN = "p h1 h2 h3 h4 h5 h6 ul ol li blockquote hr strong sub sup section thead tbody tr th td".split(
  " ",
);

const COMPONENTS = {
  // Styled in prose.css, and not by the library.
  ...Object.fromEntries(PLAIN.map((tag) => [tag, tag])),
  a: Anchor,
  img: Picture,
  input: ({ checked }: { checked?: boolean }) => (
    <input type="checkbox" checked={checked} disabled aria-label={checked ? t("Done") : t("To do")} />
  ),
  table: ({ children }: { children?: ReactNode }) => (
    <Scroller className="prose-block rounded-xl border">
      <table>{children}</table>
    </Scroller>
  ),
  code({ node }: { node?: Element }) {
    const { text, language } = sourceOf(node);
    return language === "math" ? <Maths source={text} /> : <code>{text}</code>;
  },
  pre({ node }: { node?: Element }) {
    const { text, language } = sourceOf(node?.children[0] as Element);
    if (language === "math") return <Maths source={text} isBlock />;
    return language === "mermaid" ? <Diagram source={text} /> : <CodeBlock text={text} language={language} />;
  },
} as Components;

const REMARK: NonNullable<StreamdownProps["remarkPlugins"]> = [
  [remarkGfm, { singleTilde: false }],
  [remarkMath, { singleDollarTextMath: false }],
  remarkCjk,
  remarkCellBreaks,
  remarkCitations,
];
const REMARK_WITH_BREAKS = [...REMARK, remarkLineBreaks];
const NO_PLUGINS: [] = [];

interface MarkdownProps {
  text: string;
  isStreaming?: boolean;
  isSmall?: boolean;
  /** For a Markdown file, whose lines may be wrapped by hand. A message keeps its single line breaks. */
  joinsLines?: boolean;
}

export const Markdown = memo(function Markdown({
  text,
  isStreaming = false,
  isSmall,
  joinsLines,
}: MarkdownProps) {
  return (
    <Boundary fallback={<p className="whitespace-pre-wrap wrap-anywhere">{text}</p>}>
      <Streamdown
        className={clsx("prose", isSmall && "text-sm leading-6")}
        components={COMPONENTS}
        remarkPlugins={joinsLines ? REMARK : REMARK_WITH_BREAKS}
        rehypePlugins={NO_PLUGINS}
        parseIncompleteMarkdown={isStreaming}
      >
        {withDollarMaths(text)}
      </Streamdown>
    </Boundary>
  );
});
