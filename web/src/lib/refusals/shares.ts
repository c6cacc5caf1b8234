import type { Refusals } from ".";

export const shares: Refusals = {
  public_links_off: "An admin has not allowed public links.",
  too_many_shares: "A chat can have at most {limit} links. Revoke one first.",
  share_too_large: "This chat's files are too large for a link. An admin can raise the limit.",
};
