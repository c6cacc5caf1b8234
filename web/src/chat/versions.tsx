import { ChevronLeft, ChevronRight } from "lucide-react";
import { t } from "~/lib/i18n";
import { IconButton } from "~/ui/button";
import type { Fork } from "./branches";
import type { TurnProps } from "./turn";

/** The arrows that lead from one branch of a fork to the next. */
export function Versions({ fork, turn, isLocked, actions }: TurnProps & { fork: Fork }) {
  const ids = fork.current ? fork.message_ids : [...fork.message_ids, null];
  const place = ids.indexOf(fork.current);

  function arrow(step: -1 | 1) {
    const id = ids[place + step];
    return (
      <IconButton
        icon={step < 0 ? ChevronLeft : ChevronRight}
        label={step < 0 ? t("Previous version") : t("Next version")}
        // Not `disabled`, which would drop the keyboard's focus.
        aria-disabled={isLocked || !id}
        className="aria-disabled:opacity-40"
        onClick={() => id && !isLocked && actions.showBranch(turn, id)}
      />
    );
  }

  if (ids.length < 2) return null;
  return (
    <div className="flex items-center">
      {arrow(-1)}
      <span className="text-xs text-muted tabular-nums">{`${place + 1} / ${ids.length}`}</span>
      {arrow(1)}
    </div>
  );
}
