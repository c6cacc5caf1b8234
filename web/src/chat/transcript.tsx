import clsx from "clsx";
import { ArrowDown } from "lucide-react";
import { useCallback, useEffect, useEffectEvent, useLayoutEffect, useMemo, useRef, useState } from "react";
import { useStickToBottom } from "use-stick-to-bottom";
import { t } from "~/lib/i18n";
import { Boundary } from "~/ui/boundary";
import { Button } from "~/ui/button";
import { Failure } from "~/ui/notice";
import type { Choices } from "./choices";
import { InterruptCard } from "./interrupts";
import { attachmentsOf, newQuestion } from "./messages";
import { ModelStatusContext } from "./model-status";
import { RunFailure } from "./run-failure";
import { ProgressContext } from "./steps";
import { Suggestions } from "./suggestions";
import { type TurnActions, type TurnState, TurnView } from "./turn";
import { lastEntryOf } from "./turns";
import { UnansweredMessage } from "./unanswered";
import type { Conversation } from "./use-conversation";

interface TranscriptProps {
  conversation: Conversation;
  choices: Choices;
  /** The place of a message to go to, as from a search result, or 0. */
  target: number;
}

export function Transcript({ conversation, choices: { options, answerOptions }, target }: TranscriptProps) {
  const { snapshot, turns, interrupts, answers, delegated, isWorking, isSending, start, switching, paging } =
    conversation;
  const { run, branchRun } = snapshot;
  const { scrollRef, contentRef, isAtBottom, scrollToBottom, stopScroll } = useStickToBottom({
    initial: "instant",
    resize: "instant",
  });
  const last = turns.at(-1);

  // The actions never change, so that the turns above the one that streams are not drawn again.
  const latestOptions = useRef(options);
  useEffect(() => {
    latestOptions.current = options;
  });
  const switchTo = switching.mutate;
  const actions = useMemo<TurnActions>(
    () => ({
      askAgain(turn, edited) {
        const asked = turn.question?.content;
        // Unchanged, it keeps any pictures that another client put into it.
        const message =
          edited ?? (asked && { ...newQuestion("", attachmentsOf(asked)), content: asked.content });
        return start({ options: latestOptions.current, message, replacing: turn });
      },
      showBranch: (turn, messageId) => switchTo({ turn, messageId }),
    }),
    [start, switchTo],
  );

  // Suggestions cost tokens, so they are for an answer that was seen to arrive.
  const [hasWatched, setWatched] = useState(false);
  if (isWorking && !hasWatched) setWatched(true);

  useEffect(() => {
    if (isSending) scrollToBottom("instant");
  }, [isSending, scrollToBottom]);

  // Earlier turns come in above. Not every browser holds the view still by itself when that happens.
  const fromBottom = useRef<number>(undefined);
  const firstId = useRef(turns[0]?.id);
  if (firstId.current !== turns[0]?.id && scrollRef.current) {
    fromBottom.current = scrollRef.current.scrollHeight - scrollRef.current.scrollTop;
  }
  useLayoutEffect(() => {
    const scroller = scrollRef.current;
    if (scroller && fromBottom.current !== undefined)
      scroller.scrollTop = scroller.scrollHeight - fromBottom.current;
    [fromBottom.current, firstId.current] = [undefined, turns[0]?.id];
  });

  const found = turns.find(({ question, replies }) =>
    [question, ...replies].some((entry) => entry?.seq === target),
  );
  const firstSeq = snapshot.entries[0]?.seq ?? 0;
  const loadEarlier = useEffectEvent(() => paging.mutate());
  useEffect(() => {
    if (target && target < firstSeq) loadEarlier();
  }, [target, firstSeq]);
  const reveal = useCallback(
    (element: HTMLElement | null) => {
      if (!element) return;
      stopScroll();
      // After the view has been held still for the turns that came in above.
      requestAnimationFrame(() => element.scrollIntoView({ block: "start" }));
    },
    [stopScroll],
  );

  // The page shows why a request was refused.
  const ignore = () => {};
  function retry() {
    // One id for each failure, so that two windows or two presses try it once.
    if (snapshot.canContinue) start({ options, id: `retry-${run?.run_id}` }).catch(ignore);
    else if (last) actions.askAgain(last).catch(ignore);
  }

  const error = !isWorking && snapshot.thread?.status === "error" && last && lastEntryOf(last)?.error;
  const lastState: TurnState = isWorking
    ? "working"
    : interrupts.length
      ? "waiting"
      : error
        ? "failed"
        : "latest";
  const cards = interrupts.filter(({ id = "" }) => !(answers && id in answers));
  const progress = useMemo(() => ({ interrupts, answers, delegated }), [interrupts, answers, delegated]);
  return (
    <div className="relative min-h-0 grow">
      <div ref={scrollRef} className="relative h-full overflow-y-auto [scrollbar-gutter:stable_both-edges]">
        <div ref={contentRef} className="mx-auto flex max-w-3xl flex-col gap-4 px-4 pt-4 pb-8 sm:px-6">
          {conversation.hasEarlier && <Earlier paging={paging} isWanted={!isAtBottom} />}
          <ProgressContext value={progress}>
            <ModelStatusContext value={conversation.modelStatus}>
              {turns.map((turn) => (
                <div
                  // By its place, so that the focus stays on an arrow that leads to another version.
                  key={turn.previous ? (turn.previous.content.id ?? turn.id) : "first"}
                  ref={turn === found ? reveal : undefined}
                  className={clsx(
                    turn === found && "-mx-3 scroll-mt-4 rounded-2xl px-3 py-2 ring-1 ring-accent",
                  )}
                >
                  <Boundary>
                    <TurnView
                      turn={turn}
                      state={turn === last ? lastState : "past"}
                      forks={conversation.forks}
                      isLocked={isWorking || switching.isPending}
                      actions={actions}
                    />
                  </Boundary>
                </div>
              ))}
            </ModelStatusContext>
          </ProgressContext>
          {cards.map((interrupt) => (
            <InterruptCard
              key={interrupt.id}
              interrupt={interrupt}
              isLocked={isWorking || switching.isPending}
              onAnswer={(answer) =>
                start({
                  options: answerOptions,
                  answers: { [interrupt.id ?? ""]: answer },
                  isFromCard: true,
                })
              }
            />
          ))}
          {error && <RunFailure error={error} onRetry={retry} />}
          {conversation.unanswered.map((one) => (
            <UnansweredMessage key={one.message.id} {...one} takingBack={conversation.takingBack} />
          ))}
          {run?.status === "success" &&
            run.run_id === branchRun?.run_id &&
            lastState === "latest" &&
            hasWatched && (
              <Suggestions
                run={run}
                onPick={(text) => start({ options, message: newQuestion(text, []) }).catch(ignore)}
              />
            )}
        </div>
      </div>
      <p role="status" className="sr-only">
        {isWorking ? t("Working") : interrupts.length ? t("Waiting for you") : hasWatched && t("Finished")}
      </p>
      {!isAtBottom && (
        <button
          type="button"
          aria-label={t("Go to the latest message")}
          onClick={() => scrollToBottom("instant")}
          className="absolute bottom-3 left-1/2 grid size-9 -translate-x-1/2 animate-appear place-items-center rounded-full border bg-raised shadow-card"
        >
          <ArrowDown />
        </button>
      )}
    </div>
  );
}

/** Loads by itself when the reader scrolls up to it. */
function Earlier({ paging, isWanted }: { paging: Conversation["paging"]; isWanted: boolean }) {
  const button = useRef<HTMLButtonElement>(null);
  const load = useEffectEvent(() => paging.mutate());
  const isWatching = isWanted && !paging.isPending && !paging.error;
  useEffect(() => {
    if (!isWatching || !button.current) return;
    const observer = new IntersectionObserver(([entry]) => entry?.isIntersecting && load());
    observer.observe(button.current);
    return () => observer.disconnect();
  }, [isWatching]);
  if (paging.error) return <Failure error={paging.error} retry={paging.mutate} />;
  return (
    <Button
      ref={button}
      look="quiet"
      busy={paging.isPending}
      onClick={() => paging.mutate()}
      className="self-center"
    >
      {t("Show earlier messages")}
    </Button>
  );
}
