// What the app says for each code that the server refuses a request with. A phrase's slots take its `params`.

import type { Phrase } from "../i18n";
import { accounts } from "./accounts";
import { agents } from "./agents";
import { chat } from "./chat";
import { connections } from "./connections";
import { files } from "./files";
import { groups } from "./groups";
import { settings } from "./settings";
import { shares } from "./shares";
import { spending } from "./spending";

export type Refusals = Record<string, Phrase>;

export const REFUSALS: Refusals = {
  not_found: "This is no longer there. It may have been deleted.",
  server_unavailable: "The server is not available just now. Try again shortly.",
  disk_full: "The server's disk is full, so this was not stored.",
  // These are Pydantic's, and are about one field.
  missing: "This must be filled in.",
  string_too_short: "Use at least {min_length} characters.",
  string_too_long: "Use at most {max_length} characters.",
  too_long: "Give at most {max_length}.",
  greater_than: "Use a number above {gt}.",
  greater_than_equal: "Use {ge} or more.",
  less_than_equal: "Use {le} or less.",
  ...accounts,
  ...agents,
  ...chat,
  ...connections,
  ...files,
  ...groups,
  ...settings,
  ...shares,
  ...spending,
};

/** For any other code, by the status. These do not name the cause, so the server's words go with them. */
export const VAGUE: Record<number, Phrase> = {
  403: "You are not allowed to do this.",
  409: "This cannot be done as things stand.",
  413: "This is too large.",
  422: "This is not valid.",
  429: "You have reached a limit. Try again later.",
};
