import katex from "katex";
import "katex/dist/katex.min.css";
import { useLayoutEffect, useRef } from "react";

// Without `trust`, KaTeX makes no link and loads no image.
const OPTIONS = {
  trust: false,
  throwOnError: false,
  strict: false,
  maxSize: 20,
  errorColor: "var(--color-muted)",
};

export default function Formula({ source, isBlock }: { source: string; isBlock: boolean }) {
  const element = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    if (element.current) katex.render(source, element.current, { ...OPTIONS, displayMode: isBlock });
  }, [source, isBlock]);
  return <span ref={element} />;
}
