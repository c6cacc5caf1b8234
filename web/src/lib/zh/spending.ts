export const spending = {};
