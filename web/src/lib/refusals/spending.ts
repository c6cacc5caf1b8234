import type { Refusals } from ".";

export const spending: Refusals = {};
