import clsx from "clsx";
import { ChevronLeft, ChevronRight, Pencil } from "lucide-react";
import { useState } from "react";
import TextArea from "react-textarea-autosize";
import { FileCard } from "~/files/file-card";
import { uploadPath } from "~/files/paths";
import { isComposing, isSendKey } from "~/lib/browser";
import { t } from "~/lib/i18n";
import { Button, CopyButton, IconButton } from "~/ui/button";
import { CancelButton } from "~/ui/dialog";
import { canFork } from "./branches";
import { attachmentsOf, type Message, textOf } from "./messages";
import type { TurnProps } from "./turn";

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

export function Question({
  message,
  turn,
  branches = [],
  isLocked,
  actions,
}: TurnProps & { message: Message }) {
  const [edited, setEdited] = useState<string>();
  const [text, files] = [textOf(message), attachmentsOf(message)];
  const place = branches.findIndex((branch) => branch.message_id === turn.id);

  function send() {
    if (edited?.trim() && !isLocked) actions.askAgain(turn, edited).catch(() => {});
  }

  function arrow(step: -1 | 1) {
    const branch = branches[place + step];
    return (
      <IconButton
        icon={step < 0 ? ChevronLeft : ChevronRight}
        label={step < 0 ? t("Previous version") : t("Next version")}
        disabled={isLocked || !branch?.checkpoint_id}
        onClick={() => branch && actions.showBranch(turn, branch)}
      />
    );
  }

  if (edited !== undefined) {
    return (
      <div className="mb-4 rounded-2xl border border-accent/70 bg-raised p-3">
        <TextArea
          autoFocus
          aria-label={t("Edit the message")}
          maxRows={14}
          value={edited}
          onFocus={({ target }) => target.setSelectionRange(edited.length, edited.length)}
          onChange={(event) => setEdited(event.target.value)}
          onKeyDown={(event) => {
            if (event.key === "Escape" && !isComposing(event)) setEdited(undefined);
            if (!isSendKey(event)) return;
            event.preventDefault();
            send();
          }}
          className="block w-full resize-none p-1 text-base leading-6 outline-none sm:text-[15px]"
        />
        <div className="mt-2 flex items-center gap-2">
          <p className="grow pl-1 text-xs text-muted">{t("The earlier version is kept.")}</p>
          <CancelButton onClick={() => setEdited(undefined)} />
          <Button look="primary" disabled={isLocked || !edited.trim()} onClick={send}>
            {t("Send")}
          </Button>
        </div>
      </div>
    );
  }
  return (
    <article aria-label={t("Your message")} className="group flex flex-col items-end">
      {files.length > 0 && (
        <div className="mb-2 flex max-w-full flex-wrap justify-end gap-2">
          {files.map(({ filename, size }) => (
            <FileCard key={filename} path={uploadPath(filename)} size={size} />
          ))}
        </div>
      )}
      {text && <Bubble text={text} />}
      <div className="flex items-center">
        <div className={clsx("flex", REVEALED)}>
          <CopyButton text={text} />
          {canFork(turn) && (
            <IconButton icon={Pencil} label={t("Edit")} disabled={isLocked} onClick={() => setEdited(text)} />
          )}
        </div>
        {branches.length > 1 && (
          <>
            {arrow(-1)}
            <span className="text-xs text-muted tabular-nums">{`${place + 1} / ${branches.length}`}</span>
            {arrow(1)}
          </>
        )}
      </div>
    </article>
  );
}
