import clsx from "clsx";
import { X } from "lucide-react";
import { Dialog as Primitive } from "radix-ui";
import { type ReactNode, useState } from "react";
import { t } from "~/lib/i18n";
import { Button, IconButton } from "./button";
import { Form, type FormProps } from "./form";

// A dialog is open for as long as it is mounted.
interface DialogProps {
  title: string;
  onClose: () => void;
  children: ReactNode;
}

/** Radix gives the focus back only to a trigger of its own. A menu item is gone by then, so its menu's is used. */
function useFocusReturn() {
  const [opener] = useState(() => {
    const menu = document.activeElement?.closest("[role=menu]");
    return menu
      ? document.getElementById(menu.getAttribute("aria-labelledby") ?? "")
      : document.activeElement;
  });
  return () => opener instanceof HTMLElement && opener.focus();
}

export function Dialog({ title, onClose, children }: DialogProps) {
  return (
    <Primitive.Root open onOpenChange={onClose}>
      <Primitive.Portal>
        <Primitive.Overlay className="fixed inset-0 z-40 grid animate-appear grid-cols-1 place-items-center overflow-y-auto bg-scrim p-3">
          <Primitive.Content
            aria-describedby={undefined}
            onCloseAutoFocus={useFocusReturn()}
            // A stray click must not throw away a half-filled form.
            onInteractOutside={(event) => event.preventDefault()}
            className="relative w-full max-w-lg rounded-2xl border bg-page p-5 shadow-float outline-none sm:p-6"
          >
            <Primitive.Title className="mb-4 pr-8 text-base font-semibold wrap-anywhere">
              {title}
            </Primitive.Title>
            {children}
            <IconButton icon={X} label={t("Close")} onClick={onClose} className="absolute top-4 right-4" />
          </Primitive.Content>
        </Primitive.Overlay>
      </Primitive.Portal>
    </Primitive.Root>
  );
}

/** Covers the page from one side, where the screen is too narrow for a column. */
export function Drawer({ title, onClose, className, children }: DialogProps & { className: string }) {
  return (
    <Primitive.Root open onOpenChange={onClose}>
      <Primitive.Portal>
        <Primitive.Overlay className="fixed inset-0 z-30 animate-appear bg-scrim" />
        <Primitive.Content
          aria-describedby={undefined}
          onCloseAutoFocus={useFocusReturn()}
          className={clsx("fixed inset-y-0 z-30 flex animate-appear shadow-float outline-none", className)}
        >
          <Primitive.Title className="sr-only">{title}</Primitive.Title>
          {children}
        </Primitive.Content>
      </Primitive.Portal>
    </Primitive.Root>
  );
}

export function CancelButton({ onClick }: { onClick: () => void }) {
  return (
    <Button look="quiet" onClick={onClick}>
      {t("Cancel")}
    </Button>
  );
}

/** Closes once the form has been accepted. */
export function FormDialog({ title, onClose, onSubmit, ...form }: DialogProps & FormProps) {
  return (
    <Dialog title={title} onClose={onClose}>
      <Form
        {...form}
        actions={<CancelButton onClick={onClose} />}
        onSubmit={(values) => onSubmit(values).then(onClose)}
      />
    </Dialog>
  );
}

interface DeleteDialogProps extends Omit<DialogProps, "title"> {
  name: string;
  onDelete: () => Promise<unknown>;
}

export function DeleteDialog({ name, onDelete, onClose, children }: DeleteDialogProps) {
  return (
    <FormDialog
      title={t("Delete “{name}”?", { name })}
      submit={t("Delete")}
      isDestructive
      onSubmit={onDelete}
      onClose={onClose}
    >
      <p className="text-muted">{children}</p>
    </FormDialog>
  );
}
