import { queryOptions, useQuery } from "@tanstack/react-query";
import { ApiError, AUTH, api } from "~/lib/api";
import { refresh } from "~/lib/cache";
import type { SetupStatus, UserOut } from "~/lib/schemas";
import { stored } from "~/lib/stored";

export const setupStatusQuery = queryOptions({
  queryKey: ["setup-status"],
  queryFn: () => api.get<SetupStatus>(`${AUTH}/setup-status`),
  staleTime: 60_000,
});

export const signOnQuery = queryOptions({
  queryKey: ["sign-on"],
  queryFn: async () =>
    (await api.get<{ providers: { id: string; display_name: string }[] }>(`${AUTH}/providers`)).providers,
});

export const meQuery = queryOptions({
  queryKey: ["me"],
  staleTime: 60_000,
  async queryFn() {
    try {
      return keepApart(await api.get<UserOut>(`${AUTH}/me`));
    } catch (error) {
      if (error instanceof ApiError && error.status === 401) return null;
      throw error;
    }
  },
});

const lastUser = stored("sessionStorage", "user", "");

/** A draft outlives a login that expires, but the next person in this tab must not find it. */
function keepApart(user: UserOut) {
  if (lastUser.get() && lastUser.get() !== user.id) startOver(location.href);
  else lastUser.set(user.id);
  return user;
}

/** Whether someone was logged in in this tab, and did not log out themselves. */
export const wasLoggedIn = () => !!lastUser.get();

function startOver(url: string) {
  sessionStorage.clear();
  location.assign(url);
}

export function useMe() {
  const me = useQuery(meQuery).data;
  return {
    id: me?.id,
    email: me?.email ?? "",
    usesSignOn: !!me?.oauth_provider,
    isAdmin: me?.system_role === "admin",
  };
}

/** False with `--no-auth`, where one person has the server to themselves. */
export const useHasLogins = () => !!useQuery(setupStatusQuery).data?.auth_enabled;

export async function loggedIn() {
  // The user first: with no admin to make and nobody logged in, the setup page would leave.
  await refresh(meQuery.queryKey);
  await refresh(setupStatusQuery.queryKey);
}

export async function logOut() {
  await api.post(`${AUTH}/logout`);
  startOver("/login");
}

/** The login page, from which the user comes back to `path`. */
export const loginPath = (path: string) =>
  path === "/" ? "/login" : `/login?next=${encodeURIComponent(path)}`;

/** Where to go after logging in: only ever a page of this app. */
export function nextPath(search: URLSearchParams) {
  const next = search.get("next") ?? "";
  return /^\/(chat|projects|runs|settings|share)(\/[\w-]+)?$/.test(next) ? next : "/";
}
