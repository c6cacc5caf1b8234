import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Download, FileQuestion } from "lucide-react";
import { use, useState } from "react";
import { ApiError, request } from "~/lib/api";
import { formatBytes } from "~/lib/format";
import { t } from "~/lib/i18n";
import { Code } from "~/markdown/code";
import { FolderContext, Markdown, MOST_MARKDOWN_CHARS, PictureQueryContext } from "~/markdown/markdown";
import { buttonStyle, CopyButton } from "~/ui/button";
import { Segments } from "~/ui/form";
import { Empty, Failure, Loading } from "~/ui/notice";
import { Scroller } from "~/ui/scroller";
import { FilesContext } from "./context";
import { DocumentPreview } from "./document-preview";
import { Frame } from "./frame";
import { extensionOf, fileUrl, folderOf, kindOf, nameOf } from "./paths";
import { TablePreview } from "./table-preview";

const MOST_BYTES = 2 * 1024 * 1024;

interface PreviewProps {
  path: string;
  /** Changes when the file does, or for a page or a report, when a file that it may show does. */
  version: string;
  page?: number;
}

export default function Preview({ path, version, page }: PreviewProps) {
  const url = fileUrl(use(FilesContext), path);
  const [failed, setFailed] = useState<string>();
  const src = `${url}?version=${version}`;
  const media = { src, onError: () => setFailed(src) };

  if (failed === src) return <NoPreview url={url} />;
  switch (kindOf(path)) {
    case "image":
      return (
        <div className="flex min-h-0 grow items-center justify-center bg-side p-4">
          <img {...media} alt={nameOf(path)} className="max-h-full rounded-lg bg-paper object-contain" />
        </div>
      );
    case "audio":
    case "video":
      return <video {...media} controls className="m-4 min-h-0" />;
    case "pdf":
      // Not every browser's own viewer opens at a page.
      if (navigator.pdfViewerEnabled && !page) return <Frame path={path} version={version} />;
      return <DocumentPreview path={path} version={version} page={page} />;
    case "sheet":
    case "document":
      return <DocumentPreview path={path} version={version} page={page} />;
    case "binary":
      return <NoPreview url={url} />;
    default:
      return <TextPreview path={path} url={url} version={version} />;
  }
}

/** Null if the file is not text. */
async function readText(url: string) {
  // From its cache, the browser would cut the range to the size that the file had before.
  const init = { headers: { Range: `bytes=0-${MOST_BYTES - 1}` }, cache: "no-store" } as const;
  const response = await request(url, init).catch((error) => {
    // No range fits an empty file.
    if (error instanceof ApiError && error.status === 416) return new Response("");
    throw error;
  });
  const charset = response.headers.get("Content-Type")?.match(/charset=([\w-]+)/)?.[1];
  const text = decoderFor(charset).decode(await response.arrayBuffer());
  const size = Number(response.headers.get("Content-Range")?.split("/")[1] ?? 0);
  return text.includes("\0") ? null : { text, isCut: size > MOST_BYTES };
}

function decoderFor(charset = "utf-8") {
  try {
    return new TextDecoder(charset);
  } catch {
    return new TextDecoder();
  }
}

function TextPreview({ path, url, version }: PreviewProps & { url: string }) {
  const [view, setView] = useState<"preview" | "source">("preview");
  const file = useQuery({
    queryKey: ["file", url, version],
    queryFn: () => readText(url),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  if (file.error) {
    return (
      <div className="p-4">
        <Failure error={file.error} retry={file.refetch} />
      </div>
    );
  }
  if (file.data === undefined) return <Loading />;
  if (file.data === null) return <NoPreview url={url} />;

  const { text, isCut } = file.data;
  const kind = kindOf(path) === "markdown" && text.length > MOST_MARKDOWN_CHARS ? "text" : kindOf(path);
  const shown = view === "source" ? "text" : kind;
  return (
    <>
      <div className="flex items-center gap-3 px-3 py-2 text-xs">
        {kind !== "text" && (
          <Segments
            label={t("View")}
            options={{ preview: t("Preview"), source: t("Source") }}
            value={view}
            onChange={setView}
          />
        )}
        <p className="grow text-muted">
          {shown === "html"
            ? t("Other sites and downloads are off here.")
            : isCut &&
              t("Only the first {size} is shown. Download it for the rest.", {
                size: formatBytes(MOST_BYTES),
              })}
        </p>
        {!isCut && <CopyButton text={text} />}
      </div>
      {shown === "html" ? (
        <Frame path={path} version={version} />
      ) : (
        <Scroller className="grow">
          {shown === "text" && <Code text={text} language={extensionOf(path)} />}
          {shown === "table" && <TablePreview text={text} />}
          {shown === "markdown" && (
            <div className="mx-auto max-w-3xl px-6 pt-3 pb-8">
              <FolderContext value={folderOf(path)}>
                <PictureQueryContext value={`version=${version}`}>
                  <Markdown text={text} joinsLines />
                </PictureQueryContext>
              </FolderContext>
            </div>
          )}
        </Scroller>
      )}
    </>
  );
}

function NoPreview({ url }: { url: string }) {
  return (
    <Empty icon={FileQuestion} title={t("This file cannot be shown here")}>
      <a href={`${url}?download=true`} download className={`${buttonStyle()} mt-3 text-ink`}>
        <Download />
        {t("Download")}
      </a>
    </Empty>
  );
}
