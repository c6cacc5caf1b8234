import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ArrowLeft, X } from "lucide-react";
import { lazy, Suspense, use, useEffect, useRef, useState } from "react";
import { api } from "~/lib/api";
import { useMedia } from "~/lib/browser";
import { t } from "~/lib/i18n";
import type { Outputs } from "~/lib/schemas";
import { Boundary } from "~/ui/boundary";
import { IconButton } from "~/ui/button";
import { Drawer } from "~/ui/dialog";
import { Loading } from "~/ui/notice";
import { FilesContext } from "./context";
import { DownloadButton, FileList } from "./file-list";
import { InstallSkill } from "./install-skill";
import { fileUrl, kindOf, nameOf, PROJECT, UPLOADS } from "./paths";

const Preview = lazy(() => import("./preview"));

interface FilePanelProps {
  /** Null for the list. */
  path: string | null;
  page?: number;
  /** Changes with each step of a run, any of which may have rewritten a file. */
  progress: string;
  onClose: () => void;
}

/** An output is loaded again only if it has changed, so that a page keeps what the user has done in it. */
function versionOf(path: string, outputs: Outputs | undefined, progress: string) {
  if (path.startsWith(`${UPLOADS}/`) || path.startsWith(`${PROJECT}/`)) return "";
  const listed = outputs?.files.find((file) => file.path === path);
  if (!outputs || !listed) return progress;
  if (kindOf(path) === "markdown") return `${outputs.version}-${progress}`;
  return kindOf(path) === "html" ? outputs.version : listed.version;
}

export function FilePanel({ path, page, progress, onClose }: FilePanelProps) {
  const owners = use(FilesContext);
  const { threadId, open } = owners;
  const outputs = useQuery({
    queryKey: ["outputs", threadId, progress],
    queryFn: () => api.get<Outputs>(`/threads/${threadId}/outputs`),
    placeholderData: keepPreviousData,
    gcTime: 0,
    enabled: !!threadId,
  });
  const isWide = useMedia("(width >= 70rem)");
  const heading = useRef<HTMLHeadingElement>(null);
  const [opener] = useState(document.activeElement);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the keyboard follows to each file that is opened
  useEffect(() => heading.current?.focus(), [path]);

  function close() {
    onClose();
    if (opener instanceof HTMLElement) opener.focus();
  }

  const panel = (
    <aside
      aria-label={t("Files")}
      onKeyDown={(event) => event.key === "Escape" && close()}
      className="flex min-w-0 flex-1 animate-appear flex-col border-l bg-page"
    >
      <div className="flex h-13 shrink-0 items-center gap-1 border-b px-3">
        {path && threadId && (
          <IconButton icon={ArrowLeft} label={t("All files")} onClick={() => open(null)} />
        )}
        <h2 ref={heading} tabIndex={-1} className="grow truncate px-1 font-medium outline-none">
          {path ? nameOf(path) : t("Files")}
        </h2>
        {path && threadId && <InstallSkill threadId={threadId} path={path} />}
        {path && <DownloadButton href={`${fileUrl(owners, path)}?download=true`} label={t("Download")} />}
        <IconButton icon={X} label={t("Close")} onClick={close} />
      </div>
      <Boundary key={path}>
        <Suspense fallback={<Loading />}>
          {!path && <FileList outputs={outputs} progress={progress} />}
          {path &&
            (outputs.isLoading ? (
              <Loading />
            ) : (
              <Preview path={path} page={page} version={versionOf(path, outputs.data, progress)} />
            ))}
        </Suspense>
      </Boundary>
    </aside>
  );
  return isWide ? (
    panel
  ) : (
    <Drawer title={t("Files")} onClose={onClose} className="right-0 w-full max-w-2xl">
      {panel}
    </Drawer>
  );
}
