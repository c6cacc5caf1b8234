import type { Refusals } from ".";

export const files: Refusals = {};
