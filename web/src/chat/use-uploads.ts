import { useQuery } from "@tanstack/react-query";
import { checkSize } from "~/files/uploads";
import { api, csrfToken, refusal, unreachable } from "~/lib/api";
import { newId } from "~/lib/browser";
import type { UploadList } from "~/lib/schemas";
import { inMemory, type Stored, useStored } from "~/lib/stored";
import { draftOf } from "./draft";
import type { Attachment } from "./messages";

export interface Transfer {
  id: string;
  file: File;
  progress: number;
  error?: Error;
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

const transfersByThread = new Map<string, Stored<Transfer[]>>();

/** Kept outside the page, since an upload goes on while another chat is open. */
function transfersOf(threadId: string) {
  const transfers = transfersByThread.get(threadId) ?? inMemory<Transfer[]>([]);
  transfersByThread.set(threadId, transfers);
  return transfers;
}

/** The drafts that the agent will not be able to read, by name. That is known once a conversion ends. */
function useUnreadable(threadId: string) {
  const names = useStored(draftOf(threadId)).files.map((file) => file.filename);
  const { data } = useQuery({
    queryKey: ["drafts", threadId, names],
    queryFn: () => api.get<UploadList>(`/threads/${threadId}/uploads/list?draft=true`),
    enabled: names.length > 0,
    gcTime: 0,
    placeholderData: (previous) => previous,
    refetchInterval: ({ state }) => state.data?.files.some((file) => file.conversion === "pending") && 500,
  });
  const failed = data?.files.filter((file) => file.conversion === "failed");
  return new Map(failed?.map((file) => [file.filename, file]));
}

/** Each file goes up as soon as it is added, and then joins the draft. The agent gets it with the message. */
export function useUploads(threadId: string) {
  const store = transfersOf(threadId);
  const transfers = useStored(store);
  const unreadable = useUnreadable(threadId);
  const draft = draftOf(threadId);
  const path = `/threads/${threadId}/uploads`;
  const setTransfers = (change: (all: Transfer[]) => Transfer[]) => store.set(change(store.get()));

  function setFile(filename: string, file?: Attachment) {
    const others = draft.get().files.filter((other) => other.filename !== filename);
    draft.set({ ...draft.get(), files: file ? [...others, file] : others });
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
      await checkSize(path, file);
      const { filename, size } = await send(`/api${path}?draft=true`, file, abort.signal, (progress) =>
        change({ progress }),
      );
      setFile(filename, { filename, size, draft: true });
      drop();
    } catch (error) {
      change({ error: error as Error });
    }
  }

  function remove(filename: string) {
    setFile(filename);
    // If this fails, the file stays a draft, which the agent never sees.
    api.delete(`${path}/${encodeURIComponent(filename)}?draft=true`).catch(() => {});
  }

  return { transfers, unreadable, add: (files: Iterable<File>) => [...files].forEach(upload), remove };
}

export type Uploads = ReturnType<typeof useUploads>;
