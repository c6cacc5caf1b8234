// What the lists on the settings pages have in common.

import { Pencil, Plus, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { t } from "~/lib/i18n";
import { Button, CopyButton } from "~/ui/button";
import { DeleteDialog } from "~/ui/dialog";
import { MenuItem, MoreMenu } from "~/ui/menu";

type Editor = (close: () => void) => ReactNode;

export function AddButton({ label, editor, isPlain }: { label: string; editor: Editor; isPlain?: boolean }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button look={isPlain ? "plain" : "primary"} onClick={() => setOpen(true)}>
        {!isPlain && <Plus />}
        {label}
      </Button>
      {isOpen && editor(() => setOpen(false))}
    </>
  );
}

export function Secret({ text }: { text: string }) {
  return (
    <div className="flex items-center gap-2 rounded-lg bg-soft py-1.5 pr-1.5 pl-3">
      <code className="grow break-all select-all">{text}</code>
      <CopyButton text={text} />
    </div>
  );
}

interface RowMenuProps {
  name: string;
  editor?: Editor;
  /** What is lost by deleting. */
  warning: string;
  onDelete: () => Promise<unknown>;
  /** More items. */
  children?: ReactNode;
}

export function RowMenu({ name, editor, warning, onDelete, children }: RowMenuProps) {
  const [dialog, setDialog] = useState<"edit" | "delete">();
  const close = () => setDialog(undefined);
  return (
    <>
      <MoreMenu about={name}>
        {editor && (
          <MenuItem icon={Pencil} onSelect={() => setDialog("edit")}>
            {t("Edit")}
          </MenuItem>
        )}
        {children}
        <MenuItem icon={Trash2} isDestructive onSelect={() => setDialog("delete")}>
          {t("Delete")}
        </MenuItem>
      </MoreMenu>
      {dialog === "edit" && editor?.(close)}
      {dialog === "delete" && (
        <DeleteDialog name={name} onDelete={onDelete} onClose={close}>
          {warning}
        </DeleteDialog>
      )}
    </>
  );
}
