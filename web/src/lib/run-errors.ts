// What the app says about a run or a model call that failed, by the error's code.

import { type Phrase, t } from "./i18n";

export interface RunError {
  name?: string;
  message: string;
  code?: string;
  details?: string | null;
}

const CAUSES: Record<string, Phrase> = {
  model_auth: "The model's API key was refused.",
  model_forbidden: "This API key may not use the model.",
  model_not_found: "The provider does not know this model.",
  model_quota: "The model's credit or quota is used up.",
  model_rate_limited: "The model is over its rate limit.",
  model_unavailable: "The model is overloaded or has a fault.",
  model_timeout: "The model did not answer in time.",
  model_unreachable: "The model could not be reached.",
  model_interrupted: "The model's answer was cut off.",
  model_refused_request: "The model refused the request.",
  model_bad_response: "The model sent something that is not an answer.",
  model_not_allowed: "You may no longer use this model.",
  model_failed: "The model did not answer.",
  context_overflow: "This chat is too long for the model.",
  run_timeout: "The answer took longer than this server allows.",
  step_limit: "The agent reached its limit of steps. Its work so far is kept.",
  attempts_exhausted: "The server stopped several times during this answer.",
  limit_reached: "You have reached a limit. Try again later.",
  server_unavailable: "The server is not available just now. Try again shortly.",
  storage_failed: "The server could not store the answer.",
  assistant_not_found: "This agent is no longer available. Pick another.",
  rolled_back: "This was cancelled and undone.",
  thread_paused: "This was not sent, since a question came first.",
};

export function causeOf({ name, code = "" }: Pick<RunError, "name" | "code">) {
  if (name === "BudgetSpentError")
    return t("You have used today's tokens. The count starts again at 00:00 UTC.");
  if (name === "OverBudgetError") return t("Your budget is used up.");
  return t(CAUSES[code] ?? "The answer was not finished.");
}

/** For whoever has to look into it. A known failure's message only adds advice about `config.yaml`. */
export function technicalDetailsOf({ code = "", message, details }: RunError) {
  return code in CAUSES && code !== "storage_failed"
    ? details
    : [message, details].filter(Boolean).join("\n");
}

/** Whether trying again cannot help until a model's settings or account have changed. */
export const needsAdmin = ({ code = "" }: RunError) =>
  /^model_(auth|forbidden|not_found|quota|unreachable)$/.test(code);
