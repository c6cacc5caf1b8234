import { useState } from "react";
import { toast } from "sonner";
import { uploadsKey } from "~/files/paths";
import { api, csrfToken, refusal, unreachable } from "~/lib/api";
import { newId } from "~/lib/browser";
import { refresh } from "~/lib/cache";
import { formatBytes } from "~/lib/format";
import { t } from "~/lib/i18n";
import { draftOf } from "./draft";
import type { Attachment } from "./messages";

export interface Transfer {
  id: string;
  file: File;
  progress: number;
  error?: string;
  cancel: () => void;
}

/** XMLHttpRequest, because `fetch` does not report an upload's progress. */
function send(url: string, file: File, signal: AbortSignal, onProgress: (share: number) => void) {
  return new Promise<Attachment>((resolve, reject) => {
    const request = new XMLHttpRequest();
    const form = new FormData();
    form.append("files", file);
    request.open("POST", url);
    request.setRequestHeader("X-CSRF-Token", csrfToken());
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = request.onabort = () => reject(unreachable());
    request.onload = () =>
      request.status === 200
        ? resolve(JSON.parse(request.responseText).files[0])
        : reject(refusal(request.status, request.responseText));
    signal.throwIfAborted();
    signal.onabort = () => request.abort();
    request.send(form);
  });
}

/** Each file goes up as soon as it is added, and then joins the draft. */
export function useUploads(threadId: string) {
  const [transfers, setTransfers] = useState<Transfer[]>([]);
  const draft = draftOf(threadId);
  const path = `/threads/${threadId}/uploads`;

  function setFile(filename: string, file?: Attachment) {
    const others = draft.get().files.filter((other) => other.filename !== filename);
    draft.set({ ...draft.get(), files: file ? [...others, file] : others });
    refresh(uploadsKey(threadId));
  }

  async function upload(file: File) {
    const [id, abort] = [newId(), new AbortController()];
    const drop = () => setTransfers((all) => all.filter((one) => one.id !== id));
    const change = (changes: Partial<Transfer>) =>
      setTransfers((all) => all.map((one) => (one.id === id ? { ...one, ...changes } : one)));
    const cancel = () => {
      abort.abort();
      drop();
    };
    setTransfers((all) => [...all, { id, file, progress: 0, cancel }]);
    try {
      // The server hangs up on a file that is too large, and then a browser cannot read why.
      const limits = await api.get<{ max_file_size: number; max_total_size: number }>(`${path}/limits`);
      const limit = Math.min(limits.max_file_size, limits.max_total_size);
      if (file.size > limit)
        throw new Error(t("Larger than the limit of {size}.", { size: formatBytes(limit) }));
      const { filename, size } = await send(`/api${path}`, file, abort.signal, (progress) =>
        change({ progress }),
      );
      setFile(filename, { filename, size });
      drop();
    } catch (error) {
      change({ error: (error as Error).message });
    }
  }

  async function remove(filename: string) {
    await api.delete(`${path}/${encodeURIComponent(filename)}`).catch((error) => toast.error(error.message));
    setFile(filename);
  }

  return { transfers, add: (files: Iterable<File>) => [...files].forEach(upload), remove };
}

export type Uploads = ReturnType<typeof useUploads>;
