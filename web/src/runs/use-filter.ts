import { useSearchParams } from "wouter";

/** A choice that is kept in the address, so that Back, a reload and a link bring it back. */
export function useParameter(name: string, isValid: (text: string) => boolean, initial: string) {
  const [search, setSearch] = useSearchParams();
  const given = search.get(name) ?? "";

  function set(value: string) {
    const next = new URLSearchParams(search);
    if (value === initial) next.delete(name);
    else next.set(name, value);
    setSearch(next, { replace: true });
  }

  return [isValid(given) ? given : initial, set] as const;
}

/** Such a choice among the keys of `options`. */
export function useFilter<T extends string>(name: string, options: Record<T, unknown>, initial: NoInfer<T>) {
  const [value, set] = useParameter(name, (text) => Object.hasOwn(options, text), initial);
  return [value as T, set] as const;
}
