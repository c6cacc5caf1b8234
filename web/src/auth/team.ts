import { useQuery } from "@tanstack/react-query";
import { agentListQuery } from "~/lib/catalog";

/** Whether one person has the server to themselves, and so needs nothing for a team. Undefined until that is known. */
export function useIsAlone() {
  // Every row of a list may ask.
  const { data } = useQuery({ ...agentListQuery, refetchOnMount: false });
  return data && !data.can_share;
}
