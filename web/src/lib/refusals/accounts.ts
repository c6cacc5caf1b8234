import type { Refusals } from ".";

export const accounts: Refusals = {
  invalid_credentials: "The email or the password is wrong.",
  account_disabled: "This account is disabled. Ask an admin.",
  email_already_exists: "An account with this email already exists.",
  setup_token_invalid: "This setup token is not valid. Use the link that the server printed last.",
  csrf_failed: "Your login has changed. Reload the page and try again.",
};
