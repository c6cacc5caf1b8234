import { X } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import { FileIcon } from "~/files/file-card";
import { conversionProblemOf } from "~/files/uploads";
import { detailsOf } from "~/lib/api";
import { formatBytes } from "~/lib/format";
import { sentences, t } from "~/lib/i18n";
import { useStored } from "~/lib/stored";
import { IconButton } from "~/ui/button";
import { draftOf } from "./draft";
import type { Uploads } from "./use-uploads";

interface ChipProps {
  id: string;
  name: string;
  /** Shown in place of `status`. */
  problem?: string;
  details?: string;
  status: ReactNode;
  onRemove: () => void;
}

/** The files of the message being written. The list scrolls, so those with a problem come first. */
export function Attachments({ threadId, uploads }: { threadId: string; uploads: Uploads }) {
  const list = useRef<HTMLUListElement>(null);
  const stored = useStored(draftOf(threadId)).files.map(({ filename, size }): ChipProps => {
    const file = uploads.unreadable.get(filename);
    return {
      id: `stored ${filename}`,
      name: filename,
      ...(file && conversionProblemOf(file)),
      status: formatBytes(size),
      onRemove: () => uploads.remove(filename),
    };
  });
  const sent = uploads.transfers.map(({ id, file, progress, error, cancel }) => ({
    id,
    name: file.name,
    problem: error && sentences(error.message, t("Remove it to go on.")),
    details: error && detailsOf(error),
    status: <progress aria-label={t("Uploading")} value={progress} className="h-2 w-full" />,
    onRemove: cancel,
  }));
  // A refused file keeps the message from being sent, so it matters most.
  const faulty = [...stored, ...sent].filter((chip) => chip.problem).reverse();
  const chips = [...faulty, ...[...stored, ...sent].filter((chip) => !chip.problem)];
  useEffect(() => {
    if (faulty.length) list.current?.scrollTo({ top: 0 });
  }, [faulty.length]);

  return (
    chips.length > 0 && (
      <ul
        ref={list}
        aria-label={t("Attachments")}
        className="flex max-h-40 flex-wrap gap-2 overflow-y-auto px-3 pt-3"
      >
        {chips.map((chip) => (
          <Chip key={chip.id} {...chip} />
        ))}
      </ul>
    )
  );
}

function Chip({ name, problem, details, status, onRemove }: ChipProps) {
  return (
    <li className="flex max-w-72 items-center gap-2.5 rounded-xl border py-1.5 pr-1 pl-2">
      <FileIcon path={name} />
      <div className="min-w-0">
        <div className="truncate font-medium">{name}</div>
        <div className="text-xs text-muted wrap-anywhere">
          {problem ? (
            <p role="alert" className="text-danger">
              {problem}
            </p>
          ) : (
            status
          )}
          {details}
        </div>
      </div>
      <IconButton icon={X} label={t("Remove {name}", { name })} onClick={onRemove} />
    </li>
  );
}
