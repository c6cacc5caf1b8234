import { useEffect, useState } from "react";
import { useMedia } from "~/lib/browser";
import { t } from "~/lib/i18n";
import { useStored } from "~/lib/stored";
import { theme } from "~/lib/theme";
import { CopyButton } from "~/ui/button";
import { Scroller } from "~/ui/scroller";
import { CodeBlock } from "./code";

// While a reply streams, its diagram is drawn only once the source has stopped growing.
const SETTLE_MS = 200;

/** As an image, in which nothing can run, load or be clicked. */
async function draw(source: string, isDark: boolean) {
  const { default: mermaid } = await import("mermaid");
  mermaid.initialize({
    startOnLoad: false,
    securityLevel: "strict",
    theme: isDark ? "dark" : "neutral",
  });
  const { svg, width } = await mermaid.render("diagram", source);
  return { source, width, url: `data:image/svg+xml,${encodeURIComponent(svg)}` };
}

/** A Mermaid diagram, or its source for as long as that cannot be drawn. */
export function Diagram({ source }: { source: string }) {
  const [chosen, prefersDark] = [useStored(theme), useMedia("(prefers-color-scheme: dark)")];
  const isDark = chosen === "dark" || (chosen === "system" && prefersDark);
  const [drawn, setDrawn] = useState<Awaited<ReturnType<typeof draw>>>();
  useEffect(() => {
    const timer = setTimeout(() => draw(source, isDark).then(setDrawn, () => {}), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [source, isDark]);

  if (drawn?.source !== source) return <CodeBlock text={source} language="mermaid" />;
  return (
    <div className="prose-block relative rounded-xl border">
      <Scroller className="p-4">
        <img
          src={drawn.url}
          width={drawn.width}
          alt={t("Diagram: {source}", { source })}
          className="mx-auto"
        />
      </Scroller>
      <div className="absolute top-1 right-1">
        <CopyButton text={source} label={t("Copy the code")} />
      </div>
    </div>
  );
}
