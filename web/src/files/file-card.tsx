import { File, FileAudio, FileCode, FileImage, FileSpreadsheet, FileText, FileVideo } from "lucide-react";
import { use } from "react";
import { formatBytes } from "~/lib/format";
import { t } from "~/lib/i18n";
import { FilesContext } from "./context";
import { extensionOf, kindOf, nameOf } from "./paths";

const ICONS = {
  image: FileImage,
  pdf: FileText,
  markdown: FileText,
  html: FileCode,
  table: FileSpreadsheet,
  sheet: FileSpreadsheet,
  document: FileText,
  audio: FileAudio,
  video: FileVideo,
  binary: File,
  text: FileText,
};

export function FileIcon({ path }: { path: string }) {
  const Icon = ICONS[kindOf(path)];
  return (
    <span className="grid size-9 shrink-0 place-items-center rounded-lg bg-accent-soft text-accent">
      <Icon className="size-4.5" />
    </span>
  );
}

export function FileCard({ path, size }: { path: string; size?: number }) {
  const { open } = use(FilesContext);
  const facts = [extensionOf(path).toUpperCase() || t("File"), typeof size === "number" && formatBytes(size)];
  return (
    <button
      type="button"
      onClick={() => open(path)}
      className="flex max-w-full min-w-44 items-center gap-2.5 rounded-xl border bg-raised py-2 pr-4 pl-2 text-left hover:border-edge hover:bg-soft"
    >
      <FileIcon path={path} />
      <span className="min-w-0">
        <span className="block truncate font-medium">{nameOf(path)}</span>
        <span className="block text-xs text-muted">{facts.filter(Boolean).join(" · ")}</span>
      </span>
    </button>
  );
}
