import { lazy, Suspense } from "react";
import { t } from "~/lib/i18n";
import { CopyButton } from "~/ui/button";
import { Scroller } from "~/ui/scroller";

const Highlighted = lazy(() => import("./highlighted"));

const MOST_HIGHLIGHTED_CHARS = 50_000;

export interface CodeProps {
  text: string;
  language?: string;
}

export function Code({ text, language }: CodeProps) {
  const isWorthIt = language && text.length < MOST_HIGHLIGHTED_CHARS;
  return (
    <pre className="w-fit px-4 py-3 text-[13px] leading-6">
      <code>
        <Suspense fallback={text}>
          {isWorthIt ? <Highlighted text={text} language={language} /> : text}
        </Suspense>
      </code>
    </pre>
  );
}

export function CodeBlock({ text, language }: CodeProps) {
  return (
    <div className="prose-block overflow-hidden rounded-xl border bg-side">
      <div className="flex items-center justify-between border-b py-0.5 pr-1 pl-4 text-xs text-muted">
        <span>{language}</span>
        <CopyButton text={text} label={t("Copy the code")} />
      </div>
      <Scroller>
        <Code text={text} language={language} />
      </Scroller>
    </div>
  );
}
