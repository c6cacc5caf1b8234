import type { Refusals } from ".";

export const files: Refusals = {
  // Uploads
  file_too_large: "This file is larger than this server allows.",
  file_name_invalid: "This file's name cannot be used. Rename it.",
  file_name_too_long: "This file's name is too long. Rename it.",
  attachment_gone: "“{name}” is no longer on the server. Remove it, and attach it again.",
  attachment_name_taken: "Another “{name}” was uploaded meanwhile. Remove yours, and attach it again.",
  // Reading and converting
  not_a_file: "This is a folder or a link, not a file.",
  path_invalid: "No file can be opened at this path.",
  too_large_to_read: "It is too large to be read here.",
  document_locked: "It is protected by a password. Save a copy without one.",
  document_damaged: "It is damaged, or not the kind of file that its name says.",
  document_empty: "It holds no text.",
  document_too_complex: "It is too large or too complex to convert.",
  conversion_timeout: "Converting it took too long.",
  ocr_missing: "It is a scan, and this server is not set up to read scans.",
  // Projects
  project_full: "A project holds at most {limit} files. Delete some first.",
  project_role: "Your role in this project does not allow this.",
  no_such_account: "No other account has this email.",
  // Memory
  fact_exists: "That is remembered already.",
  memory_full: "The memory holds at most {limit} facts.",
  // Channels
  channel_disabled: "This bot has been switched off.",
  credential_malformed: "It has a space or another character that no credential has. Copy it again.",
  credential_too_long: "It is longer than any credential. Copy it again.",
};
