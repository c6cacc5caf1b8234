import { keepPreviousData, type UseQueryResult, useQuery } from "@tanstack/react-query";
import { Download, FolderOpen, Trash2 } from "lucide-react";
import { use, useState } from "react";
import { api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import { t } from "~/lib/i18n";
import type { Output, Outputs, UploadList } from "~/lib/schemas";
import { Hint, ICON_BUTTON, IconButton } from "~/ui/button";
import { DeleteDialog } from "~/ui/dialog";
import { Empty, Loaded } from "~/ui/notice";
import { FilesContext } from "./context";
import { FileCard } from "./file-card";
import { folderOf, nameOf, OUTPUTS, routeOf, uploadsKey } from "./paths";

export function FileList({ outputs, progress }: { outputs: UseQueryResult<Outputs>; progress: string }) {
  const { threadId } = use(FilesContext);
  const uploads = useQuery({
    queryKey: [...uploadsKey(threadId), progress],
    placeholderData: keepPreviousData,
    queryFn: () => api.get<UploadList>(`/threads/${threadId}/uploads/list`),
  });
  const [deleting, askToDelete] = useState<string>();
  async function remove(name: string) {
    await api.delete(`/threads/${threadId}/uploads/${encodeURIComponent(name)}`);
    await refresh(uploadsKey(threadId));
  }
  return (
    <div className="flex flex-col gap-6 overflow-y-auto p-4">
      <Loaded query={outputs}>{(data) => <OutputGroups {...data} />}</Loaded>
      <Loaded query={uploads}>
        {({ files }) =>
          files.length > 0 && <FileGroup title={t("Uploaded")} files={files} onDelete={askToDelete} />
        }
      </Loaded>
      {uploads.data?.count === 0 && outputs.data?.files.length === 0 && (
        <Empty icon={FolderOpen} title={t("No files yet")}>
          {t("What you upload and what the agent makes will be here.")}
        </Empty>
      )}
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

function OutputGroups({ files, is_cut }: Outputs) {
  const byFolder = new Map<string, Output[]>(files.length ? [[OUTPUTS, []]] : []);
  for (const file of files) {
    const folder = folderOf(file.path);
    byFolder.set(folder, [...(byFolder.get(folder) ?? []), file]);
  }
  return (
    <>
      {[...byFolder].map(([folder, inside]) => (
        <FileGroup
          key={folder}
          title={folder === OUTPUTS ? t("Made by the agent") : folder.slice(OUTPUTS.length + 1)}
          folder={folder}
          files={inside}
        />
      ))}
      {is_cut && <p className="text-muted">{t("There are more files. The archive has them all.")}</p>}
    </>
  );
}

interface FileGroupProps {
  title: string;
  files: { path: string; size: number }[];
  /** To offer as an archive. */
  folder?: string;
  onDelete?: (name: string) => void;
}

function FileGroup({ title, files, folder, onDelete }: FileGroupProps) {
  const { threadId } = use(FilesContext);
  return (
    <section className="flex flex-col gap-2">
      <div className="flex items-center justify-between gap-2">
        <h3 className="truncate text-xs font-medium text-muted">{title}</h3>
        {folder && (
          <DownloadButton
            href={`/api${routeOf({ threadId }, "archives", folder)}`}
            label={t("Download {name} as an archive", { name: nameOf(folder) })}
          />
        )}
      </div>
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

export function DownloadButton({ href, label }: { href: string; label: string }) {
  return (
    <Hint text={label}>
      <a href={href} download aria-label={label} className={ICON_BUTTON}>
        <Download />
      </a>
    </Hint>
  );
}
