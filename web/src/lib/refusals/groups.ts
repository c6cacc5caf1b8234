import type { Refusals } from ".";

export const groups: Refusals = {
  group_name_taken: "There is a group with this name already.",
  model_not_allowed: "You may not use the model “{model}”. Pick another, or ask an admin.",
  agent_not_allowed: "You may not use this agent. Pick another, or ask an admin.",
  bad_heir: "Pick another account, which is not disabled.",
  user_still_working: "They have started another answer. Disable their account, and then hand on the rest.",
  schedule_handed_on: "It was handed on to you. Check it, then switch it on.",
};
