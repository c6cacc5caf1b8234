import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { use, useEffect, useRef, useState } from "react";
import { api } from "~/lib/api";
import { t } from "~/lib/i18n";
import type { DocumentText, PageCount, SheetOut } from "~/lib/schemas";
import { Code } from "~/markdown/code";
import { Markdown, MOST_MARKDOWN_CHARS } from "~/markdown/markdown";
import { Segments } from "~/ui/form";
import { Failure, Loaded, Loading } from "~/ui/notice";
import { Scroller } from "~/ui/scroller";
import { FilesContext } from "./context";
import { extensionOf, kindOf, routeOf } from "./paths";
import { SheetsPreview } from "./table-preview";

interface Props {
  path: string;
  version: string;
  /** To scroll to. */
  page?: number;
}

function useView<T>(view: string, { path, version }: Props, enabled = true) {
  const route = routeOf(use(FilesContext), `previews/${view}`, path);
  return useQuery({
    queryKey: ["preview", route, version],
    queryFn: () => api.get<T>(route),
    placeholderData: keepPreviousData,
    gcTime: 0,
    enabled,
  });
}

/**
 * Pages take seconds to draw, so a document shows its text until they come. A workbook may have thousands, so
 * its pages are drawn only on request.
 */
export function DocumentPreview(props: Props) {
  const hasSheets = kindOf(props.path) === "sheet" && extensionOf(props.path) !== "ods";
  const [view, setView] = useState<"pages" | "content">(kindOf(props.path) === "sheet" ? "content" : "pages");
  const pages = useView<PageCount>("pages", props, view === "pages");
  const count = pages.error ? 0 : pages.data?.count;
  const hasNoText = useView<DocumentText>("text", props, false).isError;
  const Content = hasSheets ? Sheets : Text;
  return (
    <>
      <div className="flex min-h-12 shrink-0 items-center gap-3 px-3 py-2 text-xs text-muted">
        {count !== 0 && (
          <Segments
            label={t("View")}
            options={{ pages: t("Pages"), content: hasSheets ? t("Sheets") : t("Text") }}
            value={view}
            onChange={setView}
          />
        )}
        {pages.isLoading && t("Drawing the pages…")}
        {count === 0 && !hasNoText && t("Shown without its layout. Download it to see that.")}
      </div>
      {view === "pages" && count ? <Pages {...props} count={count} /> : <Content {...props} />}
    </>
  );
}

function useCited(page: number | undefined, layout: unknown) {
  const element = useRef<HTMLImageElement>(null);
  // biome-ignore lint/correctness/useExhaustiveDependencies: it scrolls again when either changes
  useEffect(() => void element.current?.scrollIntoView({ block: "start" }), [page, layout]);
  return element;
}

function Pages({ path, version, page, count }: Props & { count: number }) {
  // All pages take the shape of the first that loads, so that the cited one stays where it was scrolled to.
  const [shape, setShape] = useState<{ width: number; height: number }>();
  const cited = useCited(page, shape);
  const route = routeOf(use(FilesContext), "previews/page", path);
  return (
    <Scroller className="grow border-t bg-side">
      <div className="mx-auto flex max-w-4xl flex-col gap-4 p-4">
        {Array.from({ length: count }, (_, index) => index + 1).map((number) => (
          <img
            key={number}
            src={`/api${route}?number=${number}&version=${version}`}
            alt={t("Page {number}", { number })}
            loading="lazy"
            ref={number === page ? cited : undefined}
            onLoad={({ currentTarget: image }) =>
              shape || setShape({ width: image.naturalWidth, height: image.naturalHeight })
            }
            width={shape?.width ?? 1240}
            height={shape?.height ?? 1754}
            className="h-auto w-full scroll-mt-4 bg-paper shadow-card"
          />
        ))}
      </div>
    </Scroller>
  );
}

function Sheets(props: Props) {
  const sheets = useView<SheetOut[]>("sheets", props);
  // Many programs export text under the name of a workbook.
  if (sheets.error) return <Text {...props} />;
  return <Loaded query={sheets}>{(data) => <SheetsPreview sheets={data} />}</Loaded>;
}

function Text(props: Props) {
  const query = useView<DocumentText>("text", props);
  if (query.error) return <Problem query={query} />;
  if (!query.data) return <Loading />;
  const { markdown } = query.data;
  // With no pages to scroll to, the text begins at the cited one.
  const start = markdown.search(new RegExp(`^<!-- page ${props.page}\\b`, "m"));
  const text = markdown
    .slice(Math.max(start, 0))
    .replace(
      /^<!-- page (\d+).*-->$/gm,
      (_, number) => `${number === "1" ? "" : "---\n\n"}*${t("Page {number}", { number })}*`,
    );
  return (
    <Scroller className="grow border-t">
      {text.length > MOST_MARKDOWN_CHARS ? (
        <Code text={text} />
      ) : (
        <div className="mx-auto max-w-3xl px-6 pt-4 pb-8">
          <Markdown text={text} />
        </div>
      )}
      {query.data.is_cut && <p className="border-t p-3 text-muted">{t("Download it for the rest.")}</p>}
    </Scroller>
  );
}

function Problem({ query }: { query: { error: Error | null; refetch: () => void } }) {
  return (
    <div className="p-4">
      <Failure error={query.error} retry={query.refetch} />
    </div>
  );
}
