import { MutationCache, QueryCache, QueryClient, type QueryKey, useMutation } from "@tanstack/react-query";
import { toast } from "sonner";
import { ApiError, detailsOf, isPassing } from "./api";

function noticeLogout(error: Error) {
  if (error instanceof ApiError && error.isLoggedOut) queries.setQueryData(["me"], null);
}

export const queries = new QueryClient({
  queryCache: new QueryCache({ onError: noticeLogout }),
  mutationCache: new MutationCache({ onError: noticeLogout }),
  defaultOptions: {
    // The server may be on this very machine, so being offline is no reason not to try.
    queries: {
      networkMode: "always",
      refetchOnReconnect: true,
      retry: (count, error) => count < 2 && isPassing(error),
    },
    mutations: { networkMode: "always" },
  },
});

export async function refresh(...keys: QueryKey[]) {
  await Promise.all(keys.map((queryKey) => queries.invalidateQueries({ queryKey })));
}

/** A change with no form of its own, so a failure is told in a toast. It makes the `stale` queries load again. */
export function useAction<Input = void>(action: (input: Input) => Promise<unknown>, ...stale: QueryKey[]) {
  return useMutation({
    mutationFn: action,
    onSuccess: () => refresh(...stale),
    onError: (error) => toast.error(error.message, { description: detailsOf(error) }),
  });
}
