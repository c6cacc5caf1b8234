import { useMemo, useSyncExternalStore } from "react";

export interface Stored<T> {
  get(): T;
  set(value: T): void;
  subscribe(listener: () => void): () => void;
}

/** A value that outlives the components that show it, but not a reload. */
export function inMemory<T>(initial: T): Stored<T> {
  const listeners = new Set<() => void>();
  let value = initial;
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener();
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

/** A value that outlives a reload. Where the browser's storage is full or blocked, it lasts until then. */
export function stored<T>(area: "localStorage" | "sessionStorage", name: string, initial: T): Stored<T> {
  const key = `sika:${name}`;
  const store = inMemory(initial);
  try {
    store.set(JSON.parse(window[area].getItem(key) ?? "null") ?? initial);
  } catch {}
  store.subscribe(() => {
    try {
      window[area].setItem(key, JSON.stringify(store.get()));
    } catch {}
  });
  return store;
}

export function useStored<T>(store: Stored<T>) {
  return useSyncExternalStore(store.subscribe, store.get);
}

/** A component's state that outlives it and a reload. It is null until it is set. */
export function useSessionState<T>(name: string) {
  const store = useMemo(() => stored<T | null>("sessionStorage", name, null), [name]);
  return [useStored(store), store.set] as const;
}
