import { Download, FolderInput, Pencil, Share2, Trash2 } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { queries, refresh, useAction } from "~/lib/cache";
import { t } from "~/lib/i18n";
import { client } from "~/lib/langgraph";
import { MoveDialog } from "~/projects/parts";
import { ShareDialog } from "~/shares/dialog";
import { useOffersLinks } from "~/shares/links";
import { DeleteDialog, FormDialog } from "~/ui/dialog";
import { Field, type Values } from "~/ui/form";
import { MenuItem, MoreMenu } from "~/ui/menu";
import { exportThread } from "./export";
import { snapshotKey } from "./snapshot";
import { patchThread, THREADS, type Thread, titleOf } from "./threads";

export function ThreadMenu({ thread, className }: { thread: Thread; className?: string }) {
  const [path, navigate] = useLocation();
  const [dialog, setDialog] = useState<"share" | "rename" | "move" | "delete">();
  const canShare = useOffersLinks();
  const exporting = useAction(exportThread);
  const id = thread.thread_id;
  const close = () => setDialog(undefined);

  async function rename(values: Values) {
    await patchThread(id, { title: values.raw("title").trim() });
    await refresh(THREADS);
  }

  async function remove() {
    await client.threads.delete(id);
    if (path === `/chat/${id}`) navigate("/", { replace: true });
    queries.removeQueries({ queryKey: snapshotKey(id) });
    await refresh(THREADS);
  }

  return (
    <>
      <MoreMenu about={titleOf(thread)} className={className}>
        {canShare && (
          <MenuItem icon={Share2} onSelect={() => setDialog("share")}>
            {t("Share")}
          </MenuItem>
        )}
        <MenuItem icon={Pencil} onSelect={() => setDialog("rename")}>
          {t("Rename")}
        </MenuItem>
        <MenuItem icon={FolderInput} onSelect={() => setDialog("move")}>
          {t("Move to a project")}
        </MenuItem>
        <MenuItem icon={Download} onSelect={() => exporting.mutate(thread)}>
          {t("Export to Markdown")}
        </MenuItem>
        <MenuItem icon={Trash2} isDestructive onSelect={() => setDialog("delete")}>
          {t("Delete")}
        </MenuItem>
      </MoreMenu>
      {dialog === "share" && <ShareDialog threadId={id} onClose={close} />}
      {dialog === "rename" && (
        <FormDialog title={t("Rename")} submit={t("Save")} onSubmit={rename} onClose={close}>
          <Field label={t("Title")}>
            <input
              name="title"
              defaultValue={thread.title ?? ""}
              autoComplete="off"
              pattern=".*\S.*"
              required
            />
          </Field>
        </FormDialog>
      )}
      {dialog === "move" && <MoveDialog thread={thread} onClose={close} />}
      {dialog === "delete" && (
        <DeleteDialog name={titleOf(thread)} onDelete={remove} onClose={close}>
          {t("Its messages and files will be gone for good.")}
        </DeleteDialog>
      )}
    </>
  );
}
