import { useSyncExternalStore } from "react";

export interface Stored<T> {
  get(): T;
  set(value: T): void;
  subscribe(listener: () => void): () => void;
}

/** A value that outlives a reload. Where the browser's storage is full or blocked, it lasts until then. */
export function stored<T>(area: "localStorage" | "sessionStorage", name: string, initial: T): Stored<T> {
  const key = `sika:${name}`;
  const listeners = new Set<() => void>();
  let value = initial;
  try {
    value = JSON.parse(window[area].getItem(key) ?? "null") ?? initial;
  } catch {}
  return {
    get: () => value,
    set(next) {
      value = next;
      try {
        window[area].setItem(key, JSON.stringify(next));
      } catch {}
      for (const listener of listeners) listener();
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

export function useStored<T>(store: Stored<T>) {
  return useSyncExternalStore(store.subscribe, store.get);
}
