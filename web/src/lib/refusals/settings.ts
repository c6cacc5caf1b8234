import type { Refusals } from ".";

export const BAD_SKILL_NAME =
  "A skill's name takes up to 64 lowercase letters, digits and single hyphens, and cannot be “custom”.";

export const settings: Refusals = {
  // Any setting. Only an admin can get these.
  url_parsing: "Use an address that starts with http:// or https://.",
  url_scheme: "Use an address that starts with http:// or https://.",
  url_syntax_violation: "Use an address that starts with http:// or https://.",
  text_not_printable: "It has an invisible character, which often comes with pasted text.",
  text_like_variable: "It cannot start with $. Enter the value itself, not a variable.",
  config_invalid: "Nothing was saved, since config.yaml on the server needs mending: {problem}",
  config_not_editable:
    "Nothing was saved. Sika cannot edit config.yaml as it is written, so make this change there.",
  config_not_applied: "This is saved, but not in use yet, since the config has a mistake: {problem}",
  file_not_writable: "Nothing was saved, since the server cannot write to {path}.",
  extensions_file_invalid: "Nothing was saved, since a file on the server needs mending: {problem}",
  extensions_file_too_large: "Nothing was saved, since the configuration would be too large.",

  // Models
  model_key_not_moved: "The stored key is not sent to a new address. Enter the key for that one.",
  model_needs_key: "With no address the provider's own is used, and that needs a key.",
  model_has_other_secret:
    "config.yaml gives this model a secret in {keys}, which is not sent to a new address. Add a new model instead.",
  model_provider_fixed: "A model's provider cannot be changed. Add a new model instead.",
  model_unusable: "The server cannot set this model up: {problem}",
  model_from_environment:
    "This model comes from a key in the server's environment. Add another model first, or remove that key.",
  model_not_listed: "This model is not listed by its name in config.yaml, so it cannot be changed here.",

  // MCP servers
  mcp_secret_needed:
    "Enter each value shown as *** in full. A stored secret is not sent to a new address or program.",
  mcp_name_invalid: "A server's name takes 1 to {limit} visible characters.",
  mcp_entry_incomplete: "A server needs an address (url) or a program (command) that fits its type.",
  mcp_value_invalid: "The value of {key} is not valid.",
  mcp_command_not_allowed:
    "Only these programs can be set here: {allowed}. The server's setting mcp.allowed_commands lists them.",
  mcp_commands_off: "No program can be set here, since the server's setting mcp.allowed_commands is empty.",
  mcp_variable_not_allowed: "{name} cannot be set here, since it could start another program.",

  // Skills
  skill_name_taken: "The name {name} is taken.",
  skill_name_invalid: BAD_SKILL_NAME,
  skill_renamed: "A skill cannot be renamed. Keep “name: {name}”, or make a new skill.",
  skill_front_matter_missing:
    "SKILL.md has to start with “name:” and “description:” between two “---” lines.",
  skill_front_matter_too_long: "The part between the “---” lines takes at most {limit} characters.",
  skill_key_missing: "SKILL.md needs “{key}:” with some text, between the “---” lines.",
  skill_line_invalid: "Line {line} of SKILL.md is not valid YAML.",
  skill_description_too_long: "A skill's description takes at most {limit} characters.",
  skill_too_long: "SKILL.md is too long. Move details into other files.",
  skill_archive_damaged: "This is not a zip archive, or it is damaged.",
  skill_archive_too_large:
    "This archive is larger than the server allows for a skill, or has too many files.",
  skill_archive_entry_invalid:
    "“{name}” in the archive cannot be unpacked safely. Make an ordinary zip of the skill's folder, with no links or password.",
  skill_manifest_count: "The archive needs exactly one SKILL.md, and has {count}.",
};
