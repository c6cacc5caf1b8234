import { ArrowUp, Paperclip, Square } from "lucide-react";
import { type ClipboardEvent, useEffect, useRef } from "react";
import TextArea from "react-textarea-autosize";
import { isSendKey, isTouch } from "~/lib/browser";
import { t } from "~/lib/i18n";
import { useStored } from "~/lib/stored";
import { IconButton, Spinner } from "~/ui/button";
import { Attachments } from "./attachments";
import type { Choices } from "./choices";
import { BLANK, type Draft, draftOf } from "./draft";
import { AgentPicker, ModelPicker, PlanToggle } from "./pickers";
import type { Uploads } from "./use-uploads";

const ROUND = "grid size-9 shrink-0 place-items-center rounded-full pointer-coarse:size-10";

interface ComposerProps {
  threadId: string;
  placeholder: string;
  choices: Choices;
  uploads: Uploads;
  isWorking: boolean;
  isStopping: boolean;
  isReady: boolean;
  onSend: (draft: Draft) => Promise<unknown>;
  onStop?: () => void;
}

export function Composer(props: ComposerProps) {
  const { threadId, choices, uploads, isWorking } = props;
  const store = draftOf(threadId);
  const draft = useStored(store);
  const input = useRef<HTMLTextAreaElement>(null);
  const filePicker = useRef<HTMLInputElement>(null);
  const hasContent = !!draft.text.trim() || draft.files.length > 0;
  const canSend = hasContent && props.isReady && !isWorking && !uploads.transfers.length;

  useEffect(() => {
    if (!isTouch()) input.current?.focus();
  }, []);

  async function send() {
    if (!canSend) return;
    store.set(BLANK);
    if (!isTouch()) input.current?.focus();
    await props.onSend(draft).catch(() => {
      const since = store.get();
      store.set({
        text: [draft.text, since.text].filter(Boolean).join("\n"),
        files: [...draft.files, ...since.files],
      });
    });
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
        {isWorking ? (
          <button
            key="stop"
            type="button"
            aria-label={t("Stop")}
            disabled={!props.onStop}
            onClick={props.onStop}
            className={`${ROUND} ml-1 bg-ink text-page`}
          >
            {props.isStopping ? <Spinner /> : <Square className="size-3.5 fill-current" />}
          </button>
        ) : (
          <button
            type="button"
            aria-label={t("Send")}
            disabled={!canSend}
            onClick={send}
            className={`${ROUND} ml-1 bg-accent text-on-accent disabled:bg-hover disabled:text-muted`}
          >
            <ArrowUp className="size-4.5 stroke-2" />
          </button>
        )}
      </div>
    </div>
  );
}
