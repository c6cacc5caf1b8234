import { MessageSquareOff } from "lucide-react";
import { useEffect, useMemo, useRef } from "react";
import { Link, useLocation, useRoute, useSearchParams } from "wouter";
import { useMe } from "~/auth/session";
import { FilesContext } from "~/files/context";
import { FilePanel } from "~/files/panel";
import { useShownFile } from "~/files/use-shown-file";
import { ApiError } from "~/lib/api";
import { newId } from "~/lib/browser";
import { t } from "~/lib/i18n";
import { isActive } from "~/lib/langgraph";
import { useStored } from "~/lib/stored";
import { Header } from "~/shell/header";
import { buttonStyle } from "~/ui/button";
import logo from "~/ui/logo.svg";
import { Empty, Failure, Loading, Notice } from "~/ui/notice";
import { useChoices } from "./choices";
import { Composer } from "./composer";
import { nextThreadId } from "./draft";
import { DropZone } from "./drop-zone";
import { ChatHeader } from "./header";
import { clarificationsIn } from "./interrupts";
import { attachmentsOf, type Message, textOf } from "./messages";
import { ChoiceNotice } from "./pickers";
import { openingOf, startingMetadata } from "./threads";
import { TodoList } from "./todo-list";
import { Transcript } from "./transcript";
import { useConversation } from "./use-conversation";
import { useFocusRescue } from "./use-focus-rescue";
import { useUploads } from "./use-uploads";

export function ChatPage() {
  const [, params] = useRoute("/chat/:id");
  const next = useStored(nextThreadId);
  const threadId = params?.id ?? next;
  useEffect(() => {
    if (params?.id === next) nextThreadId.set(newId());
  }, [params?.id, next]);
  if (!/^[\w-]{1,64}$/.test(threadId)) return <NoSuchChat />;
  return <Chat key={threadId} threadId={threadId} isNew={!params} />;
}

function Chat({ threadId, isNew }: { threadId: string; isNew: boolean }) {
  const [, navigate] = useLocation();
  const conversation = useConversation(threadId, isNew);
  const { query, snapshot, turns, interrupts, isWorking, start, failure, stopping, switching } = conversation;
  const { run, branchRun } = snapshot;
  const choices = useChoices(branchRun);
  const uploads = useUploads(threadId);
  const { shown, open, close } = useShownFile();
  // A new chat takes these from its address.
  const [search] = useSearchParams();
  const metadata = snapshot.thread?.metadata ?? startingMetadata(search);
  const projectId = metadata.project_id ?? undefined;
  const version = run && !isActive(run) ? run.run_id : "";
  const results = turns.at(-1)?.replies.filter((entry) => entry.content.type === "tool");
  const files = useMemo(() => ({ threadId, projectId, open }), [threadId, projectId, open]);
  const [question] = isWorking ? [] : clarificationsIn(interrupts);
  const [chat, box] = [useRef<HTMLDivElement>(null), useRef<HTMLTextAreaElement>(null)];
  useFocusRescue(chat, box);

  useEffect(() => {
    if (isNew && run) navigate(`/chat/${threadId}`, { replace: true });
  }, [isNew, run, navigate, threadId]);

  function send(message: Message) {
    const text = textOf(message);
    if (question && !attachmentsOf(message).length) {
      return start({ options: choices.answerOptions, id: message.id, answers: { [question.id]: text } });
    }
    if (isNew) openingOf(threadId).set(text.trim().slice(0, 60));
    return start({ options: choices.options, message, metadata: isNew ? metadata : undefined });
  }

  if (query.error instanceof ApiError && query.error.status === 404) return <NoSuchChat />;
  const isLoaded = isNew || !!query.data;
  const isBlank = isLoaded && !turns.length && !conversation.unanswered.length;
  const isOnCard = failure?.start.isFromCard && interrupts.some(({ id = "" }) => failure.start.answers?.[id]);
  return (
    <FilesContext value={files}>
      <div ref={chat} className="relative flex min-w-0 flex-1 flex-col">
        <ChatHeader
          conversation={conversation}
          version={version}
          metadata={metadata}
          onFiles={() => (shown ? close() : open(null))}
        />
        {isBlank && <Greeting agent={choices.agent?.name} about={choices.agent?.description} />}
        {!isLoaded && <div className="grow">{!query.error && <Loading />}</div>}
        {isLoaded && !isBlank && (
          <Transcript conversation={conversation} choices={choices} target={Number(search.get("message"))} />
        )}
        <div className="mx-auto flex w-full max-w-3xl flex-col gap-2 px-3 pb-3 sm:px-4 sm:pb-4">
          {conversation.isReconnecting && (
            <Notice tone="warning">
              {t("The connection is lost. Sika keeps trying, and nothing will be missed.")}
            </Notice>
          )}
          {choices.models?.length === 0 && <NoModel />}
          <ChoiceNotice choices={choices} />
          {isBlank && metadata.temporary && (
            <Notice>
              {t(
                "This chat does not use or change your memory, cannot be searched, and is deleted after a day.",
              )}
            </Notice>
          )}
          <Failure error={query.error} retry={query.refetch} />
          <Failure error={isOnCard ? null : (failure?.error ?? null)} />
          <Failure
            error={switching.error ?? conversation.takingBack.error ?? (isWorking ? stopping.error : null)}
          />
          <TodoList todos={conversation.todos} isWorking={isWorking} />
          <Composer
            threadId={threadId}
            input={box}
            placeholder={
              question
                ? t("Type your answer")
                : isWorking
                  ? t("Type a message to send next")
                  : t("Ask anything, or drop in a file")
            }
            choices={choices}
            uploads={uploads}
            isReady={isLoaded && !switching.isPending && !!choices.model && !choices.isBlocked}
            isWorking={isWorking}
            isStopping={stopping.isPending}
            onSend={send}
            onStop={run && isActive(run) ? () => stopping.mutate(run) : undefined}
          />
        </div>
        {isBlank && <div className="sm:grow-[1.3]" />}
        <DropZone onDrop={uploads.add} />
      </div>
      {shown && <FilePanel {...shown} progress={`${version}-${results?.length}`} onClose={close} />}
    </FilesContext>
  );
}

function Greeting({ agent, about }: { agent?: string; about?: string | null }) {
  return (
    <div className="flex grow flex-col items-center justify-center gap-2 px-6 text-center sm:justify-end sm:pb-8">
      <img src={logo} alt="" className="mb-3 size-12" />
      <h2 className="text-2xl font-semibold tracking-tight">{agent ?? t("What shall we work on?")}</h2>
      <p className="max-w-md text-[15px] text-balance text-muted">
        {about ?? t("Sika can read your documents, run code, search the web and hand back files.")}
      </p>
    </div>
  );
}

function NoModel() {
  const { isAdmin } = useMe();
  const connect = (
    <Link to="/setup" className={buttonStyle()}>
      {t("Connect a model")}
    </Link>
  );
  return (
    <Notice tone="warning" action={isAdmin && connect}>
      {isAdmin ? t("No model is connected yet.") : t("No model is connected yet. Ask an admin to add one.")}
    </Notice>
  );
}

function NoSuchChat() {
  return (
    <div className="grow">
      <Header title={t("Not found")} />
      <Empty icon={MessageSquareOff} title={t("There is no such chat")}>
        <p>{t("It may have been deleted, or belong to someone else.")}</p>
        <Link to="/" className={`${buttonStyle()} mt-4 text-ink`}>
          {t("New chat")}
        </Link>
      </Empty>
    </div>
  );
}
