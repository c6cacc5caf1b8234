import type { Refusals } from ".";

export const accounts: Refusals = {
  invalid_credentials: "The email or the password is wrong.",
  account_disabled: "This account is disabled. Ask an admin.",
  email_already_exists: "An account with this email already exists.",
  setup_token_invalid: "This setup token is not valid. Use the link that the server printed last.",
  csrf_failed: "Your login has changed. Reload the page and try again.",
  not_authenticated: "Your login has ended. Log in again to go on.",
  token_expired: "Your login has ended. Log in again to go on.",
  token_invalid: "Your login has ended. Log in again to go on.",
  origin_not_allowed: "Sika cannot be used at this address. Ask an admin for the right one.",
  registration_disabled: "New accounts cannot be made here. Ask an admin for one.",
  setup_required: "This server has no admin yet. Open the setup link that it printed.",
  system_already_initialized: "This server has an admin already. Reload the page and log in.",
  too_many_attempts: "Too many attempts. Try again in {seconds} seconds.",
  email_invalid: "Use an address such as name@example.com.",
  wrong_password: "This is not your password.",
  account_has_no_password: "This account uses single sign-on, and has no password here.",
  sign_on_provider_unknown: "This way of logging in is no longer offered.",
  last_admin: "This is the last admin. Make someone else an admin first.",
  user_has_threads: "Some of their chats are still there. Delete the user again.",
  too_many_tokens: "You can have {limit} tokens. Delete one first.",
};
