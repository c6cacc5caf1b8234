import type { Refusals } from ".";

export const agents: Refusals = {
  agent_name_taken: "An agent with this name already exists.",
  assistant_not_found: "This agent is no longer available. Pick another.",
  assistant_not_yours: "Only the person who made this agent can change it.",
  unknown_skill: "The skill “{skill}” is not installed.",
  agent_name_ambiguous: "Several agents with this name are shared with you. Pick one from the list.",
  unknown_recipient: "No other account has the email {email}.",
  unknown_group: "One of these groups has been deleted. Close this, and try again.",
  skill_not_yours: "Only the person who made this skill can change it.",
  skill_changed: "Its owner has just changed this skill. Close this, and read it again.",
  too_many_skills: "You can have {limit} skills. Delete one first.",
  no_model: "No model is connected yet.",
  unknown_model: "The model “{model}” is no longer available.",
  thinking_unsupported: "The model “{model}” has no thinking mode.",
  effort_unsupported: "The model “{model}” has no setting for reasoning effort.",
  blank_prompt: "The task cannot be blank.",
  invalid_schedule: "This names no time to run. Use five fields: minute, hour, day, month and weekday.",
  unknown_timezone: "The server does not know this time zone.",
  link_not_found: "This chat account is no longer linked to you.",
  no_direct_chat: "Send the bot a direct message first, so that it knows where to write.",
  too_many_crons: "You can have {limit} schedules. Delete one first.",
};
