import { useSearchParams } from "wouter";

/** One of the keys of `options`. It is kept in the address, so that Back, a reload and a link bring it back. */
export function useFilter<T extends string>(name: string, options: Record<T, unknown>, initial: NoInfer<T>) {
  const [search, setSearch] = useSearchParams();
  const given = search.get(name) ?? "";

  function set(value: string) {
    const next = new URLSearchParams(search);
    if (value === initial) next.delete(name);
    else next.set(name, value);
    setSearch(next, { replace: true });
  }

  return [Object.hasOwn(options, given) ? (given as T) : initial, set] as const;
}
