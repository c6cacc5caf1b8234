import { Upload } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { toast } from "sonner";
import { t } from "~/lib/i18n";

/** Takes files that are dropped anywhere in the window, where the browser would leave the page to open them. */
export function DropZone({ onDrop }: { onDrop: (files: File[]) => void }) {
  const [depth, setDepth] = useState(0);
  const handle = useEffectEvent((event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    // Each element that the pointer crosses sends an enter and a leave.
    if (event.type === "dragenter") setDepth((entered) => entered + 1);
    if (event.type === "dragleave") setDepth((entered) => Math.max(0, entered - 1));
    if (event.type === "drop") {
      setDepth(0);
      const files: File[] = [];
      for (const item of event.dataTransfer.items) {
        const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
        if (entry?.isDirectory) {
          toast.error(t("“{name}” is a folder. Attach its files, or a ZIP of it.", { name: entry.name }));
        } else if (file) files.push(file);
      }
      onDrop(files);
    }
  });

  useEffect(() => {
    const listening = new AbortController();
    for (const type of ["dragenter", "dragover", "dragleave", "drop"] as const) {
      addEventListener(type, handle, { signal: listening.signal });
    }
    return () => listening.abort();
  }, []);

  return (
    depth > 0 && (
      <div className="pointer-events-none absolute inset-3 z-20 flex animate-appear flex-col items-center justify-center gap-3 rounded-2xl border-2 border-dashed border-accent bg-page/90 text-base font-medium">
        <Upload className="size-7 text-accent" />
        {t("Drop files to attach them")}
      </div>
    )
  );
}
