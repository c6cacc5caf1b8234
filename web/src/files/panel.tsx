import { useQuery } from "@tanstack/react-query";
import { ArrowLeft, Download, FolderOpen, Trash2, X } from "lucide-react";
import { lazy, Suspense, use, useEffect, useRef, useState } from "react";
import { api } from "~/lib/api";
import { useMedia } from "~/lib/browser";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { UploadList } from "~/lib/schemas";
import { Boundary } from "~/ui/boundary";
import { Hint, ICON_BUTTON, IconButton } from "~/ui/button";
import { DeleteDialog, Drawer } from "~/ui/dialog";
import { Empty, Loaded, Loading } from "~/ui/notice";
import { FilesContext } from "./context";
import { FileCard } from "./file-card";
import { fileUrl, nameOf, uploadsKey } from "./paths";

const Preview = lazy(() => import("./preview"));

interface FilePanelProps {
  /** Null for the list. */
  path: string | null;
  artifacts: string[];
  /** Changes when a run has ended, which may have rewritten the file. */
  version: string;
  onClose: () => void;
}

export function FilePanel({ path, artifacts, version, onClose }: FilePanelProps) {
  const { threadId, open } = use(FilesContext);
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
        {path && <IconButton icon={ArrowLeft} label={t("All files")} onClick={() => open(null)} />}
        <h2 ref={heading} tabIndex={-1} className="grow truncate px-1 font-medium outline-none">
          {path ? nameOf(path) : t("Files")}
        </h2>
        {path && (
          <Hint text={t("Download")}>
            <a
              href={`${fileUrl(threadId, path)}?download=true`}
              download
              aria-label={t("Download")}
              className={ICON_BUTTON}
            >
              <Download />
            </a>
          </Hint>
        )}
        <IconButton icon={X} label={t("Close")} onClick={close} />
      </div>
      <Boundary key={path}>
        <Suspense fallback={<Loading />}>
          {path ? (
            <Preview path={path} version={version} />
          ) : (
            <FileList artifacts={artifacts} version={version} />
          )}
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

interface Listed {
  path: string;
  size?: number;
}

function FileList({ artifacts, version }: Pick<FilePanelProps, "artifacts" | "version">) {
  const { threadId } = use(FilesContext);
  const uploads = useQuery({
    queryKey: [...uploadsKey(threadId), version],
    placeholderData: (previous) => previous,
    queryFn: () => api.get<UploadList>(`/threads/${threadId}/uploads/list`),
  });
  const [deleting, askToDelete] = useState<string>();
  async function remove(name: string) {
    await api.delete(`/threads/${threadId}/uploads/${encodeURIComponent(name)}`);
    await refresh(uploadsKey(threadId));
  }
  return (
    <div className="flex flex-col gap-6 overflow-y-auto p-4">
      <FileGroup title={t("Made by the agent")} files={artifacts.map((path) => ({ path }))} />
      <Loaded query={uploads}>
        {({ files }) =>
          files.length + artifacts.length ? (
            <FileGroup title={t("Uploaded")} files={files} onDelete={askToDelete} />
          ) : (
            <Empty icon={FolderOpen} title={t("No files yet")}>
              {t("What you upload and what the agent makes will be here.")}
            </Empty>
          )
        }
      </Loaded>
      {deleting && (
        <DeleteDialog
          name={deleting}
          onDelete={() => remove(deleting)}
          onClose={() => askToDelete(undefined)}
        >
          {t("The agent can no longer open it. What it has already read stays in the chat.")}
        </DeleteDialog>
      )}
    </div>
  );
}

interface FileGroupProps {
  title: string;
  files: Listed[];
  onDelete?: (name: string) => void;
}

function FileGroup({ title, files, onDelete }: FileGroupProps) {
  if (!files.length) return null;
  return (
    <section className="flex flex-col gap-2">
      <h3 className="text-xs font-medium text-muted">{title}</h3>
      {files.map(({ path, size }) => (
        <div key={path} className="grid auto-cols-max grid-flow-col grid-cols-1 items-center gap-1">
          <FileCard path={path} size={size} />
          {onDelete && (
            <IconButton
              icon={Trash2}
              label={t("Delete {name}", { name: nameOf(path) })}
              onClick={() => onDelete(nameOf(path))}
            />
          )}
        </div>
      ))}
    </section>
  );
}
