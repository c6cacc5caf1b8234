import { useEffect } from "react";
import { THREADS } from "~/chat/threads";
import { refresh } from "~/lib/cache";

const REOPEN_MS = 3000;

/**
 * Has chats and their lists read again when one changes elsewhere: in another window, a channel or a schedule.
 * A hidden tab does not listen, since a browser opens only six connections to a host.
 */
export function useChanges() {
  useEffect(() => {
    let source: EventSource | undefined;
    let timer: number | undefined;

    function close() {
      source?.close();
      clearTimeout(timer);
    }

    function listen() {
      close();
      if (document.hidden) return;
      source = new EventSource("/api/changes");
      source.addEventListener("changed", () => refresh(THREADS));
      // The browser would give up at a proxy's error page. Reading tells a lost connection from a lost login.
      source.onerror = () => {
        close();
        timer = window.setTimeout(listen, REOPEN_MS);
        refresh(THREADS);
      };
    }

    listen();
    document.addEventListener("visibilitychange", listen);
    return () => {
      close();
      document.removeEventListener("visibilitychange", listen);
    };
  }, []);
}
