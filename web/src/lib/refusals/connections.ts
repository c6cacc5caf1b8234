import type { Refusals } from ".";

export const connections: Refusals = {
  connection_refused: "The service refused this, so nothing was saved.",
  connection_unreachable: "The service did not answer properly, so nothing was saved. Try again later.",
  connection_changed: "An admin has changed how this service is connected. Reload the page.",
  header_value_invalid: "Use 1 to {limit} Latin letters, digits and punctuation marks.",
  oauth_needs_https: "Signing in needs HTTPS, for both Sika and this service. Ask an admin.",
  oauth_needs_client:
    "An admin has to register Sika with {issuer} first, with the redirect address {redirect_uri}, and enter the client ID under MCP servers.",
  oauth_not_begun: "Signing in to this service cannot begin: {problem}",
  oauth_denied: "Access was not granted, so nothing has changed.",
  oauth_unknown: "This sign-in has expired, or was begun by someone else. Connect again.",
  oauth_failed: "The sign-in to this service failed. An admin can find the cause in the server's log.",
};
