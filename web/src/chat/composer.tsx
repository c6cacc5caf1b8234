import { ArrowUp, Paperclip, Square, X } from "lucide-react";
import { type ClipboardEvent, type ReactNode, type RefObject, useEffect, useRef } from "react";
import TextArea from "react-textarea-autosize";
import { FileIcon } from "~/files/file-card";
import { isSendKey, isTouch } from "~/lib/browser";
import { formatBytes } from "~/lib/format";
import { t } from "~/lib/i18n";
import { useStored } from "~/lib/stored";
import { IconButton, Spinner } from "~/ui/button";
import type { Choices } from "./choices";
import { draftOf, sendDraft } from "./draft";
import type { Message } from "./messages";
import { AgentPicker, ModelPicker, PlanToggle } from "./pickers";
import type { Uploads } from "./use-uploads";

const ROUND = "grid size-9 shrink-0 place-items-center rounded-full pointer-coarse:size-10";

interface ComposerProps {
  threadId: string;
  input: RefObject<HTMLTextAreaElement | null>;
  placeholder: string;
  choices: Choices;
  uploads: Uploads;
  isWorking: boolean;
  isStopping: boolean;
  isReady: boolean;
  onSend: (message: Message) => Promise<unknown>;
  onStop?: () => void;
}

export function Composer(props: ComposerProps) {
  const { threadId, input, choices, uploads, isWorking } = props;
  const store = draftOf(threadId);
  const draft = useStored(store);
  const filePicker = useRef<HTMLInputElement>(null);
  const hasContent = !!draft.text.trim() || draft.files.length > 0;
  const canSend = hasContent && props.isReady && !uploads.transfers.length;

  useEffect(() => {
    if (!isTouch()) input.current?.focus();
  }, [input]);

  function send() {
    // From the store, since a second press may come before the page is drawn again.
    if (!canSend || store.get() !== draft) return;
    if (!isTouch()) input.current?.focus();
    sendDraft(threadId, props.onSend);
  }

  function paste(event: ClipboardEvent) {
    // Office programs put a picture of the copied text beside it.
    const { files, types } = event.clipboardData;
    if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
    event.preventDefault();
    uploads.add(files);
  }

  return (
    <div className="@container rounded-3xl border border-edge bg-raised shadow-card has-[textarea:focus]:border-accent/70">
      {draft.files.length + uploads.transfers.length > 0 && (
        <ul aria-label={t("Attachments")} className="flex max-h-40 flex-wrap gap-2 overflow-y-auto px-3 pt-3">
          {draft.files.map(({ filename, size }) => (
            <Chip key={filename} name={filename} onRemove={() => uploads.remove(filename)}>
              {uploads.problems.get(filename) ? (
                <span role="alert" className="text-danger">
                  {t("Its text cannot be read: {cause}.", { cause: uploads.problems.get(filename) ?? "" })}
                </span>
              ) : (
                formatBytes(size)
              )}
            </Chip>
          ))}
          {uploads.transfers.map(({ id, file, progress, error, cancel }) => (
            <Chip key={id} name={file.name} onRemove={cancel}>
              {error ? (
                <span role="alert" className="text-danger">
                  {error} {t("Remove it to go on.")}
                </span>
              ) : (
                <progress aria-label={t("Uploading")} value={progress} className="h-2 w-full" />
              )}
            </Chip>
          ))}
        </ul>
      )}
      <TextArea
        ref={input}
        aria-label={t("Message")}
        placeholder={props.placeholder}
        dir="auto"
        maxRows={10}
        value={draft.text}
        onChange={(event) => store.set({ ...draft, text: event.target.value })}
        onPaste={paste}
        onKeyDown={(event) => {
          if (!isSendKey(event)) return;
          event.preventDefault();
          send();
        }}
        className="block w-full resize-none px-4.5 pt-3.5 pb-1.5 text-base leading-6 outline-none sm:text-[15px]"
      />
      <div className="flex items-center gap-0.5 p-2">
        <input
          ref={filePicker}
          type="file"
          multiple
          hidden
          onChange={(event) => {
            uploads.add(event.target.files ?? []);
            event.target.value = "";
          }}
        />
        <IconButton
          icon={Paperclip}
          label={t("Attach files")}
          className="rounded-full!"
          onClick={() => filePicker.current?.click()}
        />
        <PlanToggle choices={choices} />
        <AgentPicker choices={choices} />
        <span className="grow" />
        <ModelPicker choices={choices} />
        {/* Beside Send and not in its place, where a second click would hit it. */}
        {isWorking && (
          <button
            type="button"
            aria-label={t("Stop")}
            disabled={!props.onStop}
            onClick={props.onStop}
            className={`${ROUND} ml-1 bg-ink text-page`}
          >
            {props.isStopping ? <Spinner /> : <Square className="size-3.5 fill-current" />}
          </button>
        )}
        <button
          type="button"
          aria-label={t("Send")}
          disabled={!canSend}
          onClick={send}
          className={`${ROUND} ml-1 bg-accent text-on-accent disabled:bg-hover disabled:text-muted`}
        >
          <ArrowUp className="size-4.5 stroke-2" />
        </button>
      </div>
    </div>
  );
}

function Chip({ name, onRemove, children }: { name: string; onRemove: () => void; children: ReactNode }) {
  return (
    <li className="flex max-w-72 items-center gap-2.5 rounded-xl border py-1.5 pr-1 pl-2">
      <FileIcon path={name} />
      <div className="min-w-0">
        <div className="truncate font-medium">{name}</div>
        <div className="text-xs text-muted">{children}</div>
      </div>
      <IconButton icon={X} label={t("Remove {name}", { name })} onClick={onRemove} />
    </li>
  );
}
