import clsx from "clsx";
import { MessageCircleQuestion, RefreshCw } from "lucide-react";
import { memo } from "react";
import { FileCard } from "~/files/file-card";
import { presentedPath } from "~/files/paths";
import { t } from "~/lib/i18n";
import { Markdown, PictureQueryContext } from "~/markdown/markdown";
import { CopyButton, IconButton } from "~/ui/button";
import { canFork } from "./branches";
import { MemoryChangeCard } from "./memory-change";
import { Working } from "./model-status";
import { Bubble, Question, REVEALED } from "./question";
import { Rating } from "./rating";
import { Steps } from "./steps";
import type { Branch } from "./threads";
import { answerOf, type Part, partsOf, type Turn } from "./turns";

export interface TurnActions {
  askAgain(turn: Turn, edited?: string): Promise<unknown>;
  showBranch(turn: Turn, branch: Branch): void;
}

export type TurnState = "past" | "latest" | "working" | "waiting";

export interface TurnProps {
  turn: Turn;
  state: TurnState;
  branches?: Branch[];
  /** While a run or a change of branch is under way, no turn can be redone. */
  isLocked: boolean;
  actions: TurnActions;
}

export const TurnView = memo(function TurnView(props: TurnProps) {
  const { turn, state, isLocked, actions } = props;
  const parts = partsOf(turn);
  const answer = answerOf(parts);
  const ending = turn.replies.at(-1)?.content.response_metadata?.finish_reason;
  const isOver = state === "past" || state === "latest";
  return (
    <div className="flex flex-col gap-1">
      {turn.question && <Question {...props} message={turn.question.content} />}
      <article aria-label={t("Answer")} aria-busy={state === "working"} className="group flex flex-col gap-3">
        {parts.map((part) => (
          <PartView key={part.id} part={part} state={state} isLast={part === parts.at(-1)} />
        ))}
        {state === "working" && <Working />}
        {isOver && (parts.length > 0 || state === "latest") && (
          <div className={clsx("-mt-1 -ml-2 flex items-center", state === "past" && REVEALED)}>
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
            <span className="ml-2 text-xs text-muted">
              {ending === "stopped" && t("Stopped")}
              {ending === "error" && t("Not finished")}
              {!parts.length && !ending && t("No answer")}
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
