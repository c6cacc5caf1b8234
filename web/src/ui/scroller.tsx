import clsx from "clsx";
import type { ComponentProps } from "react";

/** A box that scrolls. It takes the focus, since in Safari the keyboard cannot scroll it otherwise. */
export function Scroller({ className, ...props }: ComponentProps<"div">) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: see above
    <div tabIndex={0} className={clsx("relative overflow-auto -outline-offset-2", className)} {...props} />
  );
}
