import clsx from "clsx";
import { ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";

interface DisclosureProps {
  summary: ReactNode;
  /** Holds until the user opens or closes it. */
  opensByItself?: boolean;
  /** Shows the content alone, with nothing to fold it by. */
  isFixed?: boolean;
  className?: string;
  children: ReactNode;
}

/** Its content is drawn only while it is open, which keeps a long thread light. */
export function Disclosure({
  summary,
  opensByItself = false,
  isFixed,
  className,
  children,
}: DisclosureProps) {
  const [chosen, choose] = useState<boolean>();
  const isOpen = isFixed || (chosen ?? opensByItself);
  return (
    <div className={className}>
      <button
        type="button"
        hidden={isFixed}
        aria-expanded={isOpen}
        onClick={() => choose(!isOpen)}
        className="flex max-w-full items-center gap-2 rounded-md py-1.5 text-left text-sm text-muted hover:text-ink"
      >
        {summary}
        <ChevronRight className={clsx("size-3.5 transition-transform", isOpen && "rotate-90")} />
      </button>
      {isOpen && children}
    </div>
  );
}
