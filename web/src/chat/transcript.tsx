import clsx from "clsx";
import { ArrowDown } from "lucide-react";
import { useCallback, useEffect, useEffectEvent, useLayoutEffect, useMemo, useRef, useState } from "react";
import { useStickToBottom } from "use-stick-to-bottom";
import { t } from "~/lib/i18n";
import { Boundary } from "~/ui/boundary";
import { Button } from "~/ui/button";
import { Failure } from "~/ui/notice";
import { branchesOf } from "./branches";
import { optionsOf, type RunOptions } from "./choices";
import { InterruptCard } from "./interrupts";
import { attachmentsOf, textOf } from "./messages";
import { ModelStatusContext } from "./model-status";
import { RunFailure } from "./run-failure";
import { DelegatedContext } from "./steps";
import { Suggestions } from "./suggestions";
import { type TurnActions, TurnView } from "./turn";
import { type Conversation, newQuestion } from "./use-conversation";

interface TranscriptProps {
  conversation: Conversation;
  options: RunOptions;
  /** The place of a message to go to, as from a search result, or 0. */
  target: number;
}

export function Transcript({ conversation, options, target }: TranscriptProps) {
  const { snapshot, turns, interrupts, isWorking, starting, switching, paging } = conversation;
  const { run } = snapshot;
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
  const [start, switchTo] = [starting.mutateAsync, switching.mutate];
  const actions = useMemo<TurnActions>(
    () => ({
      askAgain(turn, edited) {
        const asked = turn.question?.content;
        const message = asked && newQuestion(edited ?? textOf(asked), attachmentsOf(asked));
        // Unchanged, it keeps any pictures that another client put into it.
        if (message && edited === undefined) message.content = asked.content;
        return start({ options: latestOptions.current, message, replacing: turn });
      },
      showBranch: (turn, branch) => switchTo({ turn, branch }),
    }),
    [start, switchTo],
  );

  // Suggestions cost tokens, so they are for an answer that was seen to arrive.
  const [hasWatched, setWatched] = useState(false);
  if (isWorking && !hasWatched) setWatched(true);

  useEffect(() => {
    if (starting.isPending) scrollToBottom("instant");
  }, [starting.isPending, scrollToBottom]);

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

  function retry() {
    if (snapshot.canContinue) starting.mutate({ options });
    else if (last) actions.askAgain(last).catch(() => {});
  }

  const isSettled = !isWorking && !interrupts.length;
  return (
    <div className="relative min-h-0 grow">
      <div ref={scrollRef} className="relative h-full overflow-y-auto [scrollbar-gutter:stable_both-edges]">
        <div ref={contentRef} className="mx-auto flex max-w-3xl flex-col gap-4 px-4 pt-4 pb-8 sm:px-6">
          {conversation.hasEarlier && <Earlier paging={paging} isWanted={!isAtBottom} />}
          <DelegatedContext value={conversation.delegated}>
            <ModelStatusContext value={conversation.modelStatus}>
              {turns.map((turn) => (
                <div
                  key={turn.id}
                  ref={turn === found ? reveal : undefined}
                  className={clsx(
                    turn === found && "-mx-3 scroll-mt-4 rounded-2xl px-3 py-2 ring-1 ring-accent",
                  )}
                >
                  <Boundary>
                    <TurnView
                      turn={turn}
                      state={
                        turn !== last
                          ? "past"
                          : isWorking
                            ? "working"
                            : interrupts.length
                              ? "waiting"
                              : "latest"
                      }
                      branches={branchesOf(snapshot.thread, turn)}
                      isLocked={isWorking || switching.isPending}
                      actions={actions}
                    />
                  </Boundary>
                </div>
              ))}
            </ModelStatusContext>
          </DelegatedContext>
          {run &&
            interrupts.map((interrupt) => (
              <InterruptCard
                key={interrupt.id}
                interrupt={interrupt}
                onAnswer={(answer) =>
                  start({ options: optionsOf(run), answers: { [interrupt.id ?? ""]: answer } })
                }
              />
            ))}
          {run && !isWorking && <RunFailure run={run} thread={snapshot.thread} onRetry={retry} />}
          {run?.status === "success" &&
            isSettled &&
            hasWatched &&
            switching.submittedAt <= starting.submittedAt && (
              <Suggestions
                run={run}
                onPick={(text) => starting.mutate({ options, message: newQuestion(text, []) })}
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
