import { useCallback, useEffect, useState } from "react";
import { useSearchParams } from "wouter";

/** What the panel shows: a file, with a null path the list, and undefined while it is closed. */
export function useShownFile() {
  const [shown, setShown] = useState<{ path: string | null; page?: number }>();
  const open = useCallback((path: string | null, page?: number) => setShown({ path, page }), []);
  // A search result names its file in the address.
  const [search, setSearch] = useSearchParams();
  const [file, page] = [search.get("file"), Number(search.get("page")) || undefined];
  useEffect(() => {
    if (file) open(file, page);
  }, [file, page, open]);

  function close() {
    setShown(undefined);
    // Or the same result, clicked again, would change nothing.
    if (file)
      setSearch(
        [...search].filter(([name]) => name !== "file" && name !== "page"),
        { replace: true },
      );
  }

  return { shown, open, close };
}
