import type { Refusals } from ".";

export const spending: Refusals = {
  over_budget: "Your budget is used up.",
  over_budget_reserved: "The answers under way need the rest of your budget.",
  budget_exists: "They already have a budget in this unit and period. Change that one.",
  tokens_not_whole: "Use a whole number of tokens.",
  disk_quota: "The room for files is used up. Delete files or chats, or ask an admin for more.",
};
