// Generated from the server's OpenAPI document by `make api-types`. Do not edit.

export type AnyResponse =
  | AgentAccessOut
  | AgentOut
  | AssistantOut
  | AuthorizationOut
  | BearerToken
  | BotState
  | BudgetList
  | BudgetOut
  | ChannelOut
  | ConfigStatus
  | ConnectCode
  | ConnectedModel
  | ConnectionOut
  | Connections
  | CronOut
  | CronPreview
  | CustomSkillOut
  | DayUsage
  | DeliveryError
  | DiskUsage
  | DocumentText
  | FactOut
  | FeedbackOut
  | FeedbackStats
  | FileOut
  | ForkOut
  | FrameOut
  | GroupMember
  | GroupName
  | GroupOut
  | HTTPValidationError
  | Installed
  | ListedAgent
  | ListedRun
  | LoggedIn
  | McpConfig
  | McpConnectionOut
  | McpConnections
  | McpStatus
  | Member
  | MemberList
  | MemoryOut
  | MessageOut
  | MessagePageOut
  | ModelList
  | ModelOut
  | ModelUsage
  | MonthUsage
  | NewToken
  | Output
  | Outputs
  | Overview
  | OwnBudgets
  | PageCount
  | Problem
  | ProjectList
  | ProjectOut
  | ProviderOut
  | Providers
  | RecipientsOut
  | Requirement
  | Restarted
  | Result
  | RunOut
  | RunStatus
  | RunSummary
  | Sampling
  | SearchResults
  | SearchStatus
  | ServerStatus
  | SetupStatus
  | ShareList
  | ShareOut
  | SharedChatOut
  | SharedMessage
  | SheetOut
  | SheetRow
  | SkillList
  | SkillOut
  | StateOut
  | StopReason
  | Summary
  | ThreadOut
  | ThreadStatus
  | ThreadUsage
  | TokenOut
  | ToolOut
  | Transferred
  | TrialResult
  | TrialWarning
  | UnreadableFile
  | UploadList
  | Uploaded
  | UsageByDay
  | UserOut
  | UserSkillFile
  | UserSkillList
  | UserSkillOut;
export type BotState = "disabled" | "starting" | "running" | "failed";
export type RunStatus = "pending" | "running" | "success" | "error" | "interrupted" | "timeout";
export type StopReason = "interrupt" | "rollback" | "shutdown" | "timeout" | "lost_ownership";
export type ThreadStatus = "idle" | "busy" | "interrupted" | "error";

export interface AgentAccessOut {
  /**
   * Whether the caller may use the lead agent, and make agents.
   */
  built_in_allowed: boolean;
  /**
   * Whether there is anyone to share with.
   */
  can_share: boolean;
}
export interface AgentOut {
  description?: string | null;
  /**
   * The agent's own instructions.
   */
  soul?: string | null;
  model?: string | null;
  /**
   * Null for all.
   */
  tool_groups?: string[] | null;
  /**
   * Null for all.
   */
  skills?: string[] | null;
  model_settings?: Sampling | null;
  thinking_enabled?: boolean | null;
  reasoning_effort?: string | null;
  /**
   * With everyone, which only an admin can set.
   */
  shared: boolean;
  name: string;
  assistant_id: string;
  editable: boolean;
}
export interface Sampling {
  temperature?: number | null;
  max_tokens?: number | null;
}
export interface AssistantOut {
  assistant_id: string;
  graph_id: string;
  name: string;
  description: string | null;
  config: {
    [k: string]: unknown;
  };
  context: {
    [k: string]: unknown;
  };
  metadata: {
    [k: string]: unknown;
  };
  version: number;
  created_at: string;
  updated_at: string;
}
export interface AuthorizationOut {
  /**
   * To be opened in a browser in which the caller is logged in.
   */
  url: string;
}
export interface BearerToken {
  access_token: string;
  token_type: "bearer";
  expires_in: number;
}
export interface BudgetList {
  budgets: BudgetOut[];
  /**
   * That of each model's price, or null. A budget in money counts only its own currency.
   */
  currencies: {
    [k: string]: string | null;
  };
}
export interface BudgetOut {
  budget_id: string;
  user_id: string | null;
  group_id: string | null;
  /**
   * The user's email or the group's name. Null for everyone.
   */
  holder: string | null;
  is_shared: boolean;
  unit: string;
  amount: number;
  period: "day" | "month";
  warn_at: number;
  /**
   * Null in an admin's list, where each member has their own count.
   */
  spent: number | null;
  /**
   * By the runs in progress, on top of `spent`.
   */
  reserved: number | null;
  state: ("ok" | "warning" | "spent") | null;
  /**
   * At 00:00 UTC.
   */
  resets_on: string;
}
export interface ChannelOut {
  provider: "feishu" | "slack" | "telegram";
  enabled: boolean;
  /**
   * Whether it has all its credentials.
   */
  configured: boolean;
  running: boolean;
  state: BotState;
  bot_name: string | null;
  /**
   * For admins.
   */
  error: string | null;
  /**
   * For admins.
   */
  error_code:
    | (
        | "credentials_missing"
        | "credentials_refused"
        | "not_installed"
        | "platform_unreachable"
        | "platform_refused"
        | "bot_failed"
      )
    | null;
  credential_fields: string[];
  /**
   * Feishu's, for admins.
   */
  domain: string | null;
}
export interface ConfigStatus {
  file: string | null;
  error: string | null;
  restart_required: string[];
  unknown_keys: string[];
  notices: string[];
}
export interface ConnectCode {
  provider: "feishu" | "slack" | "telegram";
  mode: "deep_link" | "binding_code";
  url: string | null;
  code: string;
  instruction: string;
  expires_in: number;
}
export interface ConnectedModel {
  name: string;
  provider: "openai" | "anthropic" | "deepseek" | "ollama" | "compatible";
  model: string;
  display_name: string | null;
  base_url: string | null;
  has_key: boolean;
  supports_tools: boolean;
  supports_vision: boolean;
}
export interface ConnectionOut {
  id: string;
  provider: string;
  external_account_id: string;
  external_account_name: string;
  created_at: string;
}
export interface Connections {
  models: ConnectedModel[];
  providers: ProviderOut[];
}
export interface ProviderOut {
  id: "openai" | "anthropic" | "deepseek" | "ollama" | "compatible";
  base_url: string | null;
  needs_key: boolean;
  model: string | null;
}
export interface CronOut {
  cron_id: string;
  assistant_id: string;
  thread_id: string | null;
  user_id: string;
  schedule: string;
  timezone: string;
  payload: {
    [k: string]: unknown;
  };
  metadata: {
    [k: string]: unknown;
  };
  enabled: boolean;
  on_run_completed: string | null;
  next_run_date: string | null;
  end_time: string | null;
  /**
   * Why the last tick started no run, or why it was paused.
   */
  last_error: string | null;
  last_error_code: string | null;
  last_error_params: {
    [k: string]: unknown;
  } | null;
  /**
   * The run that it started last, while that is kept.
   */
  last_run: RunSummary | null;
  deliver_to: string | null;
  /**
   * Why the last result was not sent to the chat.
   */
  delivery_error: DeliveryError | null;
  now: string;
  created_at: string;
  updated_at: string;
}
export interface RunSummary {
  run_id: string;
  thread_id: string;
  status: RunStatus;
  error: {
    [k: string]: unknown;
  } | null;
  created_at: string;
}
export interface DeliveryError {
  code: string;
  message: string;
}
export interface CronPreview {
  next_run_date: string;
}
export interface CustomSkillOut {
  name: string;
  description: string;
  license: string | null;
  category: string;
  enabled: boolean;
  editable: boolean;
  /**
   * What it needs and the sandbox lacks.
   */
  missing: Requirement[];
  content: string;
}
export interface Requirement {
  kind: "module" | "program" | "network";
  name: string;
}
export interface DayUsage {
  user_id: string;
  email: string;
  /**
   * Whether the user has been deleted.
   */
  is_deleted: boolean;
  model: string;
  calls: number;
  input_tokens: number;
  output_tokens: number;
  cached_tokens: number;
  cache_write_tokens: number;
  reasoning_tokens: number;
  estimated_calls: number;
  /**
   * Null for calls with no known price.
   */
  cost: number | null;
  currency: string | null;
  day: string;
  /**
   * In a user's own usage: the part that none of their listed runs accounts for, such as follow-up suggestions and deleted runs.
   */
  unlisted_tokens?: number | null;
}
export interface DiskUsage {
  /**
   * Null if there is no limit.
   */
  used_bytes: number | null;
  limit_bytes: number | null;
}
export interface DocumentText {
  markdown: string;
  is_cut: boolean;
}
export interface FactOut {
  id: string;
  content: string;
  category: string;
  confidence: number;
  /**
   * The id of the thread that it was learned in, `manual` or `import`.
   */
  source: string;
  createdAt: string;
  updatedAt: string;
}
export interface FeedbackOut {
  feedback_id: string;
  run_id: string;
  thread_id: string;
  user_id: string;
  message_id: string | null;
  rating: number;
  comment: string | null;
  created_at: string;
}
export interface FeedbackStats {
  run_id: string;
  total: number;
  positive: number;
  negative: number;
}
export interface FileOut {
  filename: string;
  original_filename?: string | null;
  size: number;
  extension: string;
  modified: number;
  path: string;
  virtual_path: string;
  artifact_url: string;
  /**
   * Null for a file that is not converted to Markdown.
   */
  conversion: ("pending" | "done" | "failed") | null;
  conversion_error: string | null;
  conversion_error_code: string | null;
  markdown_file: string | null;
  markdown_path: string | null;
  markdown_virtual_path: string | null;
  /**
   * Reading it waits for a pending conversion.
   */
  markdown_artifact_url: string | null;
}
export interface ForkOut {
  /**
   * The place in the transcript at which the branches begin.
   */
  seq: number;
  /**
   * The first message of each branch, oldest branch first.
   */
  message_ids: string[];
  /**
   * The one in the transcript, or null if that ends before.
   */
  current: string | null;
}
export interface FrameOut {
  /**
   * Works for two hours, with no other credential.
   */
  url: string;
}
export interface GroupMember {
  user_id: string;
  email: string;
  from_sign_on: boolean;
}
export interface GroupName {
  group_id: string;
  name: string;
}
export interface GroupOut {
  group_id: string;
  name: string;
  allowed: {
    [k: string]: string[];
  };
  sign_on_values: string[];
  members: GroupMember[];
}
export interface HTTPValidationError {
  /**
   * The fields at fault, each with its problem.
   */
  detail: string;
}
export interface Installed {
  success: boolean;
  skill_name: string;
  message: string;
}
export interface ListedAgent {
  description?: string | null;
  /**
   * The agent's own instructions.
   */
  soul?: string | null;
  model?: string | null;
  /**
   * Null for all.
   */
  tool_groups?: string[] | null;
  /**
   * Null for all.
   */
  skills?: string[] | null;
  model_settings?: Sampling | null;
  thinking_enabled?: boolean | null;
  reasoning_effort?: string | null;
  /**
   * With everyone, which only an admin can set.
   */
  shared: boolean;
  name: string;
  assistant_id: string;
  editable: boolean;
  /**
   * The crons that run it, of all users. For its owner alone.
   */
  schedule_count: number | null;
  /**
   * Its owner's email, if they share it with users or groups.
   */
  shared_by: string | null;
}
export interface ListedRun {
  llm_call_count: number;
  total_tokens: number;
  total_input_tokens: number;
  total_output_tokens: number;
  total_cached_tokens: number;
  total_cache_write_tokens: number;
  total_reasoning_tokens: number;
  estimated_call_count: number;
  /**
   * By currency. Calls with no known price are not in it.
   */
  costs: {
    [k: string]: number;
  };
  unpriced_call_count: number;
  run_id: string;
  thread_id: string;
  assistant_id: string;
  /**
   * The user whose thread it is on.
   */
  owner_id: string;
  /**
   * The user who started it.
   */
  actor_id: string;
  status: RunStatus;
  stop_reason: StopReason | null;
  cancel_reason: string | null;
  error: {
    [k: string]: unknown;
  } | null;
  attempt: number;
  multitask_strategy: "reject" | "interrupt" | "rollback" | "enqueue";
  metadata: {
    [k: string]: unknown;
  };
  kwargs: {
    [k: string]: unknown;
  };
  created_at: string;
  updated_at: string;
  started_at: string | null;
  ended_at: string | null;
  lead_agent_tokens: number;
  subagent_tokens: number;
  middleware_tokens: number;
  thread_title: string | null;
}
export interface LoggedIn {
  expires_in: number;
  needs_setup: false;
}
export interface McpConfig {
  /**
   * Every server, by name. A secret reads back as `***`, and that keeps it when sent again.
   */
  mcp_servers: {
    [k: string]: {
      [k: string]: unknown;
    };
  };
}
export interface McpConnectionOut {
  name: string;
  description: string;
  /**
   * Where the credentials are sent.
   */
  host: string;
  user_auth: "oauth" | "headers";
  /**
   * The headers whose values the user gives.
   */
  user_headers: string[];
  status: ("connected" | "expired" | "insufficient_scope") | "not_connected";
}
export interface McpConnections {
  connections: McpConnectionOut[];
}
export interface McpStatus {
  servers: {
    [k: string]: ServerStatus;
  };
  /**
   * Why the last edit of extensions_config.json did not take effect.
   */
  error: string | null;
}
export interface ServerStatus {
  status: "connected" | "connecting" | "error" | "disabled" | "per_user";
  error: string | null;
  /**
   * The cause of the `error`.
   */
  code: string | null;
  /**
   * Which tools are left out, and why.
   */
  warnings: string[];
  tools: ToolOut[];
}
export interface ToolOut {
  name: string;
  description: string;
}
export interface Member {
  user_id: string;
  email: string;
  role: "owner" | "editor" | "reader";
}
export interface MemberList {
  members: Member[];
}
export interface MemoryOut {
  version: string;
  lastUpdated: string;
  enabled: boolean;
  instructions: string;
  /**
   * Always blank; for DeerFlow's clients.
   */
  user: {
    [k: string]: Summary;
  };
  /**
   * Always blank; for DeerFlow's clients.
   */
  history: {
    [k: string]: Summary;
  };
  facts: FactOut[];
}
export interface Summary {
  summary: string;
  updatedAt: string;
}
export interface MessageOut {
  thread_id: string;
  run_id: string | null;
  seq: number;
  event_type: string;
  category: "message";
  content: {
    [k: string]: unknown;
  };
  metadata: {
    [k: string]: unknown;
  };
  feedback: {
    [k: string]: unknown;
  } | null;
  /**
   * That of the last run that failed right after this message.
   */
  error: {
    [k: string]: unknown;
  } | null;
  created_at: string;
}
export interface MessagePageOut {
  data: MessageOut[];
  has_more: boolean;
  next_before_seq: number | null;
}
export interface ModelList {
  models: ModelOut[];
  token_usage: {
    [k: string]: boolean;
  };
  notice: string | null;
}
export interface ModelOut {
  name: string;
  model: string;
  display_name: string | null;
  description: string | null;
  supports_tools: boolean;
  supports_vision: boolean;
  supports_thinking: boolean;
  supports_reasoning_effort: boolean;
}
export interface ModelUsage {
  user_id: string;
  email: string;
  /**
   * Whether the user has been deleted.
   */
  is_deleted: boolean;
  model: string;
  calls: number;
  input_tokens: number;
  output_tokens: number;
  cached_tokens: number;
  cache_write_tokens: number;
  reasoning_tokens: number;
  estimated_calls: number;
  /**
   * Null for calls with no known price.
   */
  cost: number | null;
  currency: string | null;
}
export interface MonthUsage {
  month: string;
  /**
   * A row for each user, model and currency.
   */
  usage: ModelUsage[];
  /**
   * Those in which anything was spent, oldest first.
   */
  months: string[];
}
export interface NewToken {
  id: string;
  name: string;
  created_at: string;
  expires_at: string | null;
  /**
   * Shown this once.
   */
  token: string;
}
export interface Output {
  path: string;
  size: number;
  version: string;
}
export interface Outputs {
  files: Output[];
  is_cut: boolean;
  version: string;
}
export interface Overview {
  service_running: boolean;
  channels: {
    [k: string]: ChannelOut;
  };
}
export interface OwnBudgets {
  budgets: BudgetOut[];
}
export interface PageCount {
  /**
   * 0 if drawing the pages takes LibreOffice, and the sandbox has none.
   */
  count: number;
}
export interface Problem {
  path: string;
  error: string;
  has_fallback: boolean;
}
export interface ProjectList {
  projects: ProjectOut[];
}
export interface ProjectOut {
  project_id: string;
  name: string;
  instructions: string;
  /**
   * The caller's.
   */
  role: "owner" | "editor" | "reader";
  created_at: string;
  updated_at: string;
}
export interface Providers {
  enabled: boolean;
  providers: ChannelOut[];
}
export interface RecipientsOut {
  emails: string[];
  group_ids: string[];
}
export interface Restarted {
  success: boolean;
  message: string;
}
export interface Result {
  kind: "message" | "title" | "upload" | "output" | "project_file";
  snippet: string;
  passage: string;
  title: string | null;
  thread_id: string | null;
  message_id: string | null;
  seq: number | null;
  project_id: string | null;
  path: string | null;
  page: number | null;
}
export interface RunOut {
  llm_call_count: number;
  total_tokens: number;
  total_input_tokens: number;
  total_output_tokens: number;
  total_cached_tokens: number;
  total_cache_write_tokens: number;
  total_reasoning_tokens: number;
  estimated_call_count: number;
  /**
   * By currency. Calls with no known price are not in it.
   */
  costs: {
    [k: string]: number;
  };
  unpriced_call_count: number;
  run_id: string;
  thread_id: string;
  assistant_id: string;
  /**
   * The user whose thread it is on.
   */
  owner_id: string;
  /**
   * The user who started it.
   */
  actor_id: string;
  status: RunStatus;
  stop_reason: StopReason | null;
  cancel_reason: string | null;
  error: {
    [k: string]: unknown;
  } | null;
  attempt: number;
  multitask_strategy: "reject" | "interrupt" | "rollback" | "enqueue";
  metadata: {
    [k: string]: unknown;
  };
  kwargs: {
    [k: string]: unknown;
  };
  created_at: string;
  updated_at: string;
  started_at: string | null;
  ended_at: string | null;
  lead_agent_tokens: number;
  subagent_tokens: number;
  middleware_tokens: number;
}
export interface SearchResults {
  results: Result[];
}
export interface SearchStatus {
  /**
   * Changed threads and projects, and passages that have no vector yet.
   */
  pending: number;
  /**
   * False if the embedding model is off or failing.
   */
  by_meaning: boolean;
  /**
   * Files that are found only by their names.
   */
  unreadable: UnreadableFile[];
}
export interface UnreadableFile {
  thread_id: string | null;
  project_id: string | null;
  path: string;
  problem: string | null;
}
export interface SetupStatus {
  needs_setup: boolean;
  registration_enabled: boolean;
  auth_enabled: boolean;
}
export interface ShareList {
  shares: ShareOut[];
  allow_public_links: boolean;
}
export interface ShareOut {
  share_id: string;
  title: string | null;
  /**
   * As it was made. That counts only while public links are allowed.
   */
  public: boolean;
  /**
   * The presented files, and the pictures and other parts they show.
   */
  files: string[];
  created_at: string;
  thread_id: string;
}
export interface SharedChatOut {
  share_id: string;
  title: string | null;
  /**
   * As it was made. That counts only while public links are allowed.
   */
  public: boolean;
  /**
   * The presented files, and the pictures and other parts they show.
   */
  files: string[];
  created_at: string;
  /**
   * Only for the owner.
   */
  thread_id: string | null;
  /**
   * The owner's email, only for a reader who has an account.
   */
  owner: string | null;
  messages: SharedMessage[];
}
/**
 * All that a link holds of a message.
 */
export interface SharedMessage {
  id: string;
  role: "user" | "assistant";
  text: string;
  attachments?: string[];
  steps?: string[];
  files?: string[];
}
export interface SheetOut {
  name: string;
  is_hidden: boolean;
  /**
   * The first 500 that are not empty, with at most 100 columns.
   */
  rows: SheetRow[];
  is_cut: boolean;
  /**
   * Charts, pictures and text boxes.
   */
  remarks: string[];
}
export interface SheetRow {
  number: number;
  /**
   * From column A on.
   */
  cells: string[];
}
export interface SkillList {
  skills: SkillOut[];
  /**
   * The skills that could not be loaded.
   */
  problems: Problem[];
}
export interface SkillOut {
  name: string;
  description: string;
  license: string | null;
  category: string;
  enabled: boolean;
  editable: boolean;
  /**
   * What it needs and the sandbox lacks.
   */
  missing: Requirement[];
}
export interface StateOut {
  values: unknown;
  next: string[];
  tasks: {
    [k: string]: unknown;
  }[];
  interrupts: {
    [k: string]: unknown;
  }[];
  metadata: {
    [k: string]: unknown;
  };
  created_at: string | null;
  checkpoint: {
    [k: string]: unknown;
  };
  parent_checkpoint: {
    [k: string]: unknown;
  } | null;
  checkpoint_id: string | null;
  parent_checkpoint_id: string | null;
}
export interface ThreadOut {
  thread_id: string;
  title: string | null;
  status: ThreadStatus;
  metadata: {
    [k: string]: unknown;
  };
  values: unknown;
  interrupts: {
    [k: string]: unknown;
  };
  created_at: string;
  updated_at: string;
  state_updated_at: string;
}
export interface ThreadUsage {
  llm_call_count: number;
  total_tokens: number;
  total_input_tokens: number;
  total_output_tokens: number;
  total_cached_tokens: number;
  total_cache_write_tokens: number;
  total_reasoning_tokens: number;
  estimated_call_count: number;
  /**
   * By currency. Calls with no known price are not in it.
   */
  costs: {
    [k: string]: number;
  };
  unpriced_call_count: number;
  thread_id: string;
  total_runs: number;
  by_model: {
    [k: string]: {
      [k: string]: number;
    };
  };
  by_caller: {
    [k: string]: number;
  };
}
export interface TokenOut {
  id: string;
  name: string;
  created_at: string;
  expires_at: string | null;
}
export interface Transferred {
  threads: number;
  projects: number;
  schedules: number;
  agents: number;
  skills: number;
}
export interface TrialResult {
  ok: boolean;
  error?: string | null;
  code?: string | null;
  details?: string | null;
  warnings: string[];
  /**
   * The same, each with a code.
   */
  coded_warnings: TrialWarning[];
}
/**
 * A doubt about a model that answers. By `code` and `params` an app can word its own message.
 */
export interface TrialWarning {
  code: "no_tool_call" | "small_window";
  message: string;
  params?: {
    [k: string]: number;
  };
}
export interface UploadList {
  files: FileOut[];
  count: number;
}
export interface Uploaded {
  success: boolean;
  files: FileOut[];
  skipped_files: string[];
  message: string;
}
export interface UsageByDay {
  usage: DayUsage[];
  daily_limit: number | null;
}
export interface UserOut {
  id: string;
  email: string;
  system_role: "admin" | "user";
  disabled: boolean;
  oauth_provider: string | null;
  created_at: string;
  needs_setup: false;
}
export interface UserSkillFile {
  skill_id: string;
  name: string;
  description: string;
  /**
   * Changes with its SKILL.md.
   */
  digest: string;
  /**
   * The caller's runs get it only if this is `on`.
   */
  status: "on" | "off" | "changed" | "name_taken";
  shared: boolean;
  /**
   * Its owner's email. Null for the caller's own.
   */
  shared_by: string | null;
  /**
   * Whether it takes the place of a skill of the server's.
   */
  replaces_servers: boolean;
  /**
   * What it says it needs and the sandbox lacks.
   */
  missing: Requirement[];
  files: string[];
  content: string;
}
export interface UserSkillList {
  skills: UserSkillOut[];
  /**
   * The caller's skills that could not be loaded.
   */
  problems: Problem[];
  /**
   * Whether there is anyone to share with.
   */
  can_share: boolean;
}
export interface UserSkillOut {
  skill_id: string;
  name: string;
  description: string;
  /**
   * Changes with its SKILL.md.
   */
  digest: string;
  /**
   * The caller's runs get it only if this is `on`.
   */
  status: "on" | "off" | "changed" | "name_taken";
  shared: boolean;
  /**
   * Its owner's email. Null for the caller's own.
   */
  shared_by: string | null;
  /**
   * Whether it takes the place of a skill of the server's.
   */
  replaces_servers: boolean;
  /**
   * What it says it needs and the sandbox lacks.
   */
  missing: Requirement[];
}
