import clsx from "clsx";
import { Pencil } from "lucide-react";
import { useRef } from "react";
import { flushSync } from "react-dom";
import TextArea from "react-textarea-autosize";
import { FileCard } from "~/files/file-card";
import { uploadPath } from "~/files/paths";
import { isComposing, isSendKey } from "~/lib/browser";
import { t } from "~/lib/i18n";
import { useSessionState } from "~/lib/stored";
import { Button, CopyButton, IconButton } from "~/ui/button";
import { CancelButton } from "~/ui/dialog";
import { canFork } from "./branches";
import { attachmentsOf, type Message, newQuestion, textOf } from "./messages";
import type { TurnProps } from "./turn";
import { Versions } from "./versions";

/** For buttons that appear when the pointer or the focus is in their `group`. A touch screen always has them. */
export const REVEALED = "group-focus-within:opacity-100! group-hover:opacity-100! pointer-fine:opacity-0";

export function Bubble({ text }: { text: string }) {
  return (
    <p
      dir="auto"
      className="max-w-[85%] self-end rounded-2xl bg-soft px-4 py-2.5 text-[15px] leading-6 whitespace-pre-wrap wrap-anywhere"
    >
      {text}
    </p>
  );
}

/** Escape puts an edit aside, and only Cancel drops it. Sent again unchanged, its message has the same id. */
interface Edit {
  message: Message;
  isOpen: boolean;
}

export function Question({ message, ...props }: TurnProps & { message: Message }) {
  const { turn, isLocked, actions } = props;
  const [edit, setEdit] = useSessionState<Edit>(`edit:${turn.id}`);
  const editButton = useRef<HTMLButtonElement>(null);
  const [text, files] = [textOf(message), attachmentsOf(message)];
  const edited = edit ? textOf(edit.message) : text;
  const fork = props.forks.find(({ current }) => current === turn.id);
  const type = (typed: string) => setEdit({ message: newQuestion(typed, files), isOpen: true });

  function send() {
    if (!edit || !edited.trim() || isLocked) return;
    // The page shows why it was refused.
    actions.askAgain(turn, edit.message).then(
      () => setEdit(null),
      () => {},
    );
  }

  function close(kept: Edit | null) {
    flushSync(() => setEdit(kept));
    editButton.current?.focus();
  }

  if (edit?.isOpen) {
    return (
      <div className="mb-4 rounded-2xl border border-accent/70 bg-raised p-3">
        <TextArea
          autoFocus
          aria-label={t("Edit the message")}
          dir="auto"
          maxRows={14}
          value={edited}
          onFocus={({ target }) => target.setSelectionRange(edited.length, edited.length)}
          onChange={(event) => type(event.target.value)}
          onKeyDown={(event) => {
            if (event.key === "Escape" && !isComposing(event)) close({ ...edit, isOpen: false });
            if (!isSendKey(event)) return;
            event.preventDefault();
            send();
          }}
          className="block w-full resize-none p-1 text-base leading-6 outline-none sm:text-[15px]"
        />
        <div className="mt-2 flex items-center gap-2">
          <p className="grow pl-1 text-xs text-muted">{t("The earlier version is kept.")}</p>
          <CancelButton onClick={() => close(null)} />
          <Button look="primary" disabled={isLocked || !edited.trim()} onClick={send}>
            {t("Send")}
          </Button>
        </div>
      </div>
    );
  }
  return (
    <article aria-label={t("Your message")} className="group flex flex-col items-end">
      <Said message={message} />
      <div className="flex items-center">
        <div className={clsx("flex", REVEALED)}>
          <CopyButton text={text} />
          {canFork(turn) && (
            <IconButton
              ref={editButton}
              icon={Pencil}
              label={t("Edit")}
              disabled={isLocked}
              onClick={() => type(edited)}
            />
          )}
        </div>
        {fork && <Versions {...props} fork={fork} />}
      </div>
    </article>
  );
}

/** A user's message: its files and its text. */
export function Said({ message }: { message: Message }) {
  const [text, files] = [textOf(message), attachmentsOf(message)];
  return (
    <>
      {files.length > 0 && (
        <div className="mb-2 flex max-w-full flex-wrap justify-end gap-2">
          {files.map(({ filename, size }) => (
            <FileCard key={filename} path={uploadPath(filename)} size={size} />
          ))}
        </div>
      )}
      {text && <Bubble text={text} />}
    </>
  );
}
