import clsx from "clsx";
import { MessageCircleQuestion, RefreshCw } from "lucide-react";
import { memo } from "react";
import { FileCard } from "~/files/file-card";
import { presentedPath } from "~/files/paths";
import { t } from "~/lib/i18n";
import { Markdown, PictureQueryContext } from "~/markdown/markdown";
import { CopyButton, IconButton } from "~/ui/button";
import { canFork, type Fork } from "./branches";
import { ConnectPrompt } from "./connect-prompt";
import { MemoryChangeCard } from "./memory-change";
import type { Message } from "./messages";
import { Working } from "./model-status";
import { Bubble, Question, REVEALED } from "./question";
import { Rating } from "./rating";
import { PastFailure } from "./run-failure";
import { Steps } from "./steps";
import { answerOf, lastEntryOf, type Part, partsOf, type Turn } from "./turns";
import { Versions } from "./versions";

export interface TurnActions {
  askAgain(turn: Turn, edited?: Message): Promise<unknown>;
  showBranch(turn: Turn, messageId: string): void;
}

export type TurnState = "past" | "latest" | "failed" | "working" | "waiting";

export interface TurnProps {
  turn: Turn;
  state: TurnState;
  forks: Fork[];
  /** While a run or a change of branch is under way, no turn can be redone. */
  isLocked: boolean;
  actions: TurnActions;
}

export const TurnView = memo(function TurnView(props: TurnProps) {
  const { turn, state, isLocked, actions } = props;
  const parts = partsOf(turn);
  const answer = answerOf(parts);
  const ending = turn.replies.at(-1)?.content.response_metadata?.finish_reason;
  const isOver = state !== "working" && state !== "waiting";
  const error = lastEntryOf(turn)?.error;
  // Other clients fork within an answer, or go back to the middle of one.
  const forks = props.forks.filter(({ current }) =>
    current
      ? current !== turn.id && turn.replies.some(({ content }) => content.id === current)
      : state !== "past",
  );
  return (
    <div className="flex flex-col gap-1">
      {turn.question && <Question {...props} message={turn.question.content} />}
      <article aria-label={t("Answer")} aria-busy={state === "working"} className="group flex flex-col gap-3">
        {parts.map((part) => (
          <PartView key={part.id} part={part} state={state} isLast={part === parts.at(-1)} />
        ))}
        {state === "working" && <Working />}
        {error && isOver && state !== "failed" && <PastFailure error={error} />}
        {forks.map((fork) => (
          <Versions key={fork.message_ids[0]} {...props} fork={fork} />
        ))}
        {isOver && (
          <div className="-mt-1 -ml-2 flex items-center">
            <div className={clsx("flex", state === "past" && REVEALED)}>
              {answer && <CopyButton text={answer} label={t("Copy the answer")} />}
              {answer && <Rating turn={turn} />}
              {canFork(turn) && (
                <IconButton
                  icon={RefreshCw}
                  label={t("Regenerate")}
                  disabled={isLocked}
                  onClick={() => actions.askAgain(turn).catch(() => {})}
                />
              )}
            </div>
            <span className="ml-2 text-xs text-muted">
              {ending === "stopped" && t("Stopped")}
              {ending === "error" && t("Not finished")}
              {!parts.length && !ending && !error && t("No answer")}
              {ending === "length" && t("Cut off at the model's limit")}
            </span>
          </div>
        )}
      </article>
    </div>
  );
});

function PartView({ part, state, isLast }: { part: Part; state: TurnState; isLast: boolean }) {
  switch (part.kind) {
    case "text":
      return (
        <PictureQueryContext value={`message=${encodeURIComponent(part.id)}`}>
          <Markdown text={part.text} isStreaming={isLast && state === "working"} />
        </PictureQueryContext>
      );
    case "steps":
      return <Steps steps={part.steps} state={state} isLast={isLast} />;
    case "files":
      return (
        <div className="flex flex-wrap gap-2">
          {part.paths.map((path) => (
            <FileCard key={path} path={presentedPath(path)} />
          ))}
        </div>
      );
    case "memory":
      return <MemoryChangeCard {...part.change} />;
    case "connect":
      return <ConnectPrompt server={part.server} />;
    case "clarified":
      return (
        <>
          <div className="flex gap-2">
            <MessageCircleQuestion className="mt-1.5 text-muted" />
            <Markdown text={part.question} />
          </div>
          <Bubble text={part.answer} />
        </>
      );
  }
}
