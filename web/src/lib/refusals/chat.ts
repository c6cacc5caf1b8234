import type { Refusals } from ".";

export const chat: Refusals = {
  thread_busy: "This chat is still being answered. Wait for that, or stop it.",
  already_answered: "This has been answered already.",
  run_ended: "This has been answered already.",
  key_reused: "This has been sent already.",
  branch_out_of_reach: "This chat has gone on from another version meanwhile.",
  too_many_runs: "You have {limit} answers under way, which is the limit. Wait for one, or stop it.",
  too_many_streams: "You have too many windows open. Close one.",
  budget_spent: "You have used today's tokens. The count starts again at 00:00 UTC.",
  budget_reserved: "The answers under way need the rest of today's tokens.",
};
