import clsx from "clsx";
import { X } from "lucide-react";
import { Dialog as Primitive } from "radix-ui";
import { type ReactNode, useRef, useState } from "react";
import { t } from "~/lib/i18n";
import { Button, IconButton } from "./button";
import { Form, type FormProps } from "./form";
import { discardFormDraft } from "./use-form-draft";

const ROW_REMOVAL_MS = 2000;

// A dialog is open for as long as it is mounted.
interface DialogProps {
  title: string;
  onClose: () => void;
  children: ReactNode;
}

/** The control that opens a dialog now. A menu item will be gone when that closes, so its menu's button counts. */
function currentOpener() {
  const menu = document.activeElement?.closest("[role=menu]");
  return menu ? document.getElementById(menu.getAttribute("aria-labelledby") ?? "") : document.activeElement;
}

/** Where the focus can go if the opener is deleted: the next row, the previous one, or what holds them. */
function placesNear(opener: Element | null) {
  const row = opener?.closest("li, tr");
  return [
    ...[row?.nextElementSibling, row?.previousElementSibling].map((other) =>
      other?.querySelector("a[href], button"),
    ),
    opener?.closest("[role=dialog]"),
  ];
}

/** Unless the focus is somewhere already, gives it to the first of the places that takes it. */
function rescueFocus(places: (Element | null | undefined)[]) {
  for (const place of [...places, document.querySelector("main")]) {
    if (document.activeElement === document.body && place instanceof HTMLElement) place.focus();
  }
}

/** Gives the focus back when a dialog closes. Radix does so only for a trigger of its own. */
function useFocusReturn() {
  const [opener] = useState(currentOpener);
  const [places] = useState(() => placesNear(opener));
  return (event: Event) => {
    event.preventDefault();
    if (opener instanceof HTMLElement) opener.focus();
    // A deleted row may outlast its dialog for a moment.
    const watcher = new MutationObserver(() => rescueFocus(places));
    watcher.observe(document.body, { childList: true, subtree: true });
    setTimeout(() => watcher.disconnect(), ROW_REMOVAL_MS);
    rescueFocus(places);
  };
}

/** Once something has been typed or chosen in it, only a button closes it. */
export function Dialog({ title, onClose, children }: DialogProps) {
  const [isChanged, setChanged] = useState(false);
  const closer = useRef<HTMLButtonElement>(null);
  return (
    <Primitive.Root open onOpenChange={onClose}>
      <Primitive.Portal>
        <Primitive.Overlay className="fixed inset-0 z-40 grid animate-appear grid-cols-1 place-items-center overflow-y-auto bg-scrim p-3">
          <Primitive.Content
            aria-describedby={undefined}
            onCloseAutoFocus={useFocusReturn()}
            onChange={() => setChanged(true)}
            onInteractOutside={(event) => event.preventDefault()}
            onEscapeKeyDown={(event) => {
              if (!isChanged) return;
              event.preventDefault();
              closer.current?.focus();
            }}
            className="relative w-full max-w-lg rounded-2xl border bg-page p-5 shadow-float outline-none sm:p-6"
          >
            <Primitive.Title className="mb-4 pr-8 text-base font-semibold wrap-anywhere">
              {title}
            </Primitive.Title>
            {children}
            <IconButton
              ref={closer}
              icon={X}
              label={t("Close")}
              onClick={onClose}
              className="absolute top-4 right-4"
            />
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

/** Gives a dialog the `draftKey` for its form, and `discard`, which drops that draft and closes the dialog. */
export function useDialogDraft(title: string, onClose: () => void) {
  const [draftKey] = useState(`${location.pathname} ${title}`);
  function discard() {
    discardFormDraft(draftKey);
    onClose();
  }
  return { draftKey, discard };
}

/** Closes once the form has been accepted. After a reload, it opens with what had been typed. */
export function FormDialog({ title, onClose, onSubmit, ...form }: DialogProps & FormProps) {
  const { draftKey, discard } = useDialogDraft(title, onClose);
  return (
    <Dialog title={title} onClose={discard}>
      <Form
        {...form}
        draftKey={draftKey}
        actions={<CancelButton onClick={discard} />}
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
