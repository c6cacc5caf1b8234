import { t } from "./i18n";
import { REFUSALS, VAGUE } from "./refusals";

export const AUTH = "/v1/auth";

/** A generated type, with the shapes of the fields that the OpenAPI document leaves open. */
export type Refined<
  Schema,
  Fields extends { [Name in keyof Fields]: Name extends keyof Schema ? unknown : never },
> = Omit<Schema, keyof Fields> & Fields;

const LOGGED_OUT = ["not_authenticated", "token_expired", "token_invalid", "account_disabled"];

/** A request that failed. `status` is 0 if the server was not reached. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly code = "",
    /** The name of the field at fault. */
    readonly field?: string,
    /** The server's own words, where the app has none that name the cause. */
    readonly details?: string,
  ) {
    super(message);
  }

  get isPassing() {
    return this.status === 0 || this.status >= 500;
  }

  get isLoggedOut() {
    return this.status === 401 && LOGGED_OUT.includes(this.code);
  }
}

export const isPassing = (error: Error) => error instanceof ApiError && error.isPassing;

export function unreachable() {
  return new ApiError(0, t("The server cannot be reached. Check your connection and try again."));
}

interface Refusal {
  detail?: string | { message: string };
  code?: string;
  params?: { field?: string } & Record<string, string | number>;
}

export function refusal(status: number, body: string) {
  let said: Refusal = {};
  try {
    said = JSON.parse(body) ?? {};
  } catch {
    // A proxy's own error page.
  }
  const { detail, code = "", params } = said;
  const known = REFUSALS[code];
  if (known) return new ApiError(status, t(known, params), code, params?.field);
  const message = t(VAGUE[status] ?? "The server answered with error {status}. Try again.", { status });
  return new ApiError(
    status,
    message,
    code,
    params?.field,
    typeof detail === "string" ? detail : detail?.message,
  );
}

export const detailsOf = (error: Error) => (error instanceof ApiError ? error.details : undefined);

export function csrfToken() {
  return document.cookie.match(/(?:^|; )csrf_token=([^;]*)/)?.[1] ?? "";
}

/** `fetch` with the CSRF token, which throws an ApiError for all but a success. */
export async function request(url: string, init: RequestInit = {}) {
  const headers = new Headers(init.headers);
  headers.set("X-CSRF-Token", csrfToken());
  const response = await fetch(url, { ...init, headers }).catch((error) => {
    throw init.signal?.aborted ? error : unreachable();
  });
  if (!response.ok) throw refusal(response.status, await response.text().catch(() => ""));
  return response;
}

async function call<T>(
  method: string,
  path: string,
  body?: object,
  headers?: Record<string, string>,
): Promise<T> {
  const isForm = body instanceof FormData || body instanceof URLSearchParams;
  const response = await request(`/api${path}`, {
    method,
    body: isForm ? body : JSON.stringify(body),
    headers: isForm ? headers : { "Content-Type": "application/json", ...headers },
  });
  const text = await response.text().catch(() => Promise.reject(unreachable()));
  return text ? JSON.parse(text) : (undefined as T);
}

export const api = {
  get: <T>(path: string) => call<T>("GET", path),
  post: <T>(path: string, body: object = {}, headers?: Record<string, string>) =>
    call<T>("POST", path, body, headers),
  put: <T>(path: string, body: object) => call<T>("PUT", path, body),
  patch: <T>(path: string, body: object) => call<T>("PATCH", path, body),
  delete: (path: string) => call<void>("DELETE", path),
};
