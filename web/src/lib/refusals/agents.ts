import type { Refusals } from ".";

export const agents: Refusals = {};
