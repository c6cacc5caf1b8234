import { lazy, Suspense } from "react";
import { Scroller } from "~/ui/scroller";

const Formula = lazy(() => import("./formula"));

export function Maths({ source, isBlock = false }: { source: string; isBlock?: boolean }) {
  const formula = (
    <Suspense fallback={<span className="text-muted">{source}</span>}>
      <Formula source={source} isBlock={isBlock} />
    </Suspense>
  );
  return isBlock ? <Scroller>{formula}</Scroller> : formula;
}
