import { ArrowUp, Paperclip, Square } from "lucide-react";
import { type ClipboardEvent, type RefObject, useEffect, useRef } from "react";
import TextArea from "react-textarea-autosize";
import { isSendKey, isTouch } from "~/lib/browser";
import { t } from "~/lib/i18n";
import { useStored } from "~/lib/stored";
import { IconButton, Spinner } from "~/ui/button";
import { Attachments } from "./attachments";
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
      <Attachments threadId={threadId} uploads={uploads} />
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
