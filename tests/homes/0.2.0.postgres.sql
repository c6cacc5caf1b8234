-- Sika's own tables on PostgreSQL, as release 0.2.0 created them.
CREATE TABLE groups (
  group_id VARCHAR NOT NULL,
  name VARCHAR NOT NULL,
  allowed JSON NOT NULL,
  sign_on_values JSON NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  PRIMARY KEY (group_id)
);
CREATE TABLE imported_items (
  digest VARCHAR NOT NULL,
  value VARCHAR NOT NULL,
  PRIMARY KEY (digest)
);
CREATE TABLE users (
  user_id VARCHAR NOT NULL,
  email VARCHAR NOT NULL,
  password_hash VARCHAR,
  is_admin BOOLEAN NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  is_disabled BOOLEAN DEFAULT false NOT NULL,
  oauth_provider VARCHAR,
  outside_identity VARCHAR,
  PRIMARY KEY (user_id),
  UNIQUE (email)
);
CREATE UNIQUE INDEX ix_users_outside_identity ON users (outside_identity);
CREATE TABLE login_attempts (
  account VARCHAR NOT NULL,
  address VARCHAR NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL
);
CREATE INDEX ix_login_attempts_created_at ON login_attempts (created_at);
CREATE TABLE assistants (
  assistant_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  graph_id VARCHAR NOT NULL,
  name VARCHAR NOT NULL,
  description VARCHAR,
  config JSON NOT NULL,
  context JSON NOT NULL,
  metadata JSON NOT NULL,
  version INTEGER NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  is_shared BOOLEAN DEFAULT false NOT NULL,
  PRIMARY KEY (assistant_id)
);
CREATE TABLE channel_statuses (
  channel VARCHAR NOT NULL,
  state VARCHAR(20) DEFAULT 'starting' NOT NULL,
  error VARCHAR,
  bot_name VARCHAR,
  restart_asked_at TIMESTAMP WITH TIME ZONE,
  PRIMARY KEY (channel)
);
CREATE TABLE daily_usage (
  owner_id VARCHAR NOT NULL,
  day VARCHAR NOT NULL,
  model VARCHAR NOT NULL,
  currency VARCHAR NOT NULL,
  calls BIGINT NOT NULL,
  input_tokens BIGINT NOT NULL,
  output_tokens BIGINT NOT NULL,
  cached_tokens BIGINT DEFAULT '0' NOT NULL,
  cache_write_tokens BIGINT DEFAULT '0' NOT NULL,
  reasoning_tokens BIGINT DEFAULT '0' NOT NULL,
  estimated_calls BIGINT DEFAULT '0' NOT NULL,
  cost BIGINT DEFAULT '0' NOT NULL,
  PRIMARY KEY (owner_id, day, model, currency)
);
CREATE INDEX daily_usage_by_day ON daily_usage (day);
CREATE TABLE deleted_users (
  user_id VARCHAR NOT NULL,
  email VARCHAR NOT NULL,
  PRIMARY KEY (user_id)
);
CREATE TABLE credentials (
  user_id VARCHAR NOT NULL,
  server VARCHAR NOT NULL,
  key VARCHAR NOT NULL,
  encrypted BYTEA NOT NULL,
  expires_at TIMESTAMP WITH TIME ZONE,
  PRIMARY KEY (user_id, server, key),
  FOREIGN KEY(user_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX credentials_by_expires_at ON credentials (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE assistant_grants (
  assistant_id VARCHAR NOT NULL,
  user_id VARCHAR,
  group_id VARCHAR,
  FOREIGN KEY(assistant_id) REFERENCES assistants (assistant_id) ON DELETE CASCADE,
  FOREIGN KEY(user_id) REFERENCES users (user_id) ON DELETE CASCADE,
  FOREIGN KEY(group_id) REFERENCES groups (group_id) ON DELETE CASCADE
);
CREATE INDEX ix_assistant_grants_assistant_id ON assistant_grants (assistant_id);
CREATE INDEX ix_assistant_grants_group_id ON assistant_grants (group_id);
CREATE INDEX ix_assistant_grants_user_id ON assistant_grants (user_id);
CREATE TABLE skill_grants (
  owner_id VARCHAR NOT NULL,
  name VARCHAR NOT NULL,
  user_id VARCHAR,
  group_id VARCHAR,
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE,
  FOREIGN KEY(user_id) REFERENCES users (user_id) ON DELETE CASCADE,
  FOREIGN KEY(group_id) REFERENCES groups (group_id) ON DELETE CASCADE
);
CREATE INDEX ix_skill_grants_owner_id ON skill_grants (owner_id);
CREATE INDEX ix_skill_grants_group_id ON skill_grants (group_id);
CREATE INDEX ix_skill_grants_user_id ON skill_grants (user_id);
CREATE TABLE skill_switches (
  user_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  name VARCHAR NOT NULL,
  is_on BOOLEAN NOT NULL,
  digest VARCHAR NOT NULL,
  PRIMARY KEY (user_id, owner_id, name),
  FOREIGN KEY(user_id) REFERENCES users (user_id) ON DELETE CASCADE,
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX ix_skill_switches_owner_id ON skill_switches (owner_id);
CREATE TABLE group_members (
  group_id VARCHAR NOT NULL,
  user_id VARCHAR NOT NULL,
  is_from_sign_on BOOLEAN NOT NULL,
  PRIMARY KEY (group_id, user_id),
  FOREIGN KEY(group_id) REFERENCES groups (group_id) ON DELETE CASCADE,
  FOREIGN KEY(user_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX ix_group_members_user_id ON group_members (user_id);
CREATE TABLE tokens (
  token_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  digest VARCHAR NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  kind VARCHAR(20) DEFAULT 'personal' NOT NULL,
  name VARCHAR DEFAULT '' NOT NULL,
  expires_at TIMESTAMP WITH TIME ZONE,
  PRIMARY KEY (token_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE,
  UNIQUE (digest)
);
CREATE INDEX tokens_by_owner ON tokens (owner_id);
CREATE TABLE assistant_versions (
  assistant_id VARCHAR NOT NULL,
  version INTEGER NOT NULL,
  content JSON NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  PRIMARY KEY (assistant_id, version),
  FOREIGN KEY(assistant_id) REFERENCES assistants (assistant_id) ON DELETE CASCADE
);
CREATE TABLE threads (
  thread_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  visibility VARCHAR(20) NOT NULL,
  status VARCHAR(20) NOT NULL,
  graph_id VARCHAR,
  metadata JSON NOT NULL,
  paused BOOLEAN NOT NULL,
  interrupts JSON NOT NULL,
  run_count INTEGER NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  title VARCHAR,
  title_source INTEGER DEFAULT '0' NOT NULL,
  state_updated_at TIMESTAMP WITH TIME ZONE,
  ttl JSON,
  expires_at TIMESTAMP WITH TIME ZONE,
  indexed_checkpoint_id VARCHAR,
  unindexed INTEGER DEFAULT '1' NOT NULL,
  PRIMARY KEY (thread_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id)
);
CREATE INDEX threads_by_update ON threads (visibility, owner_id, updated_at);
CREATE INDEX threads_by_expires_at ON threads (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX threads_unindexed ON threads (owner_id) WHERE unindexed > 0;
CREATE TABLE channel_codes (
  digest VARCHAR NOT NULL,
  channel VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  expires_at TIMESTAMP WITH TIME ZONE NOT NULL,
  PRIMARY KEY (digest),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX ix_channel_codes_owner_id ON channel_codes (owner_id);
CREATE TABLE channel_links (
  channel VARCHAR NOT NULL,
  sender_id VARCHAR NOT NULL,
  link_id VARCHAR NOT NULL,
  sender_name VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  chat_id VARCHAR,
  locale VARCHAR DEFAULT '' NOT NULL,
  PRIMARY KEY (channel, sender_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX ix_channel_links_owner_id ON channel_links (owner_id);
CREATE TABLE channel_conversations (
  address VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  thread_id VARCHAR NOT NULL,
  model_name VARCHAR,
  PRIMARY KEY (address),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX ix_channel_conversations_owner_id ON channel_conversations (owner_id);
CREATE TABLE store_items (
  owner_id VARCHAR NOT NULL,
  namespace VARCHAR NOT NULL,
  key VARCHAR NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  ttl_minutes FLOAT,
  expires_at TIMESTAMP WITH TIME ZONE,
  value JSON NOT NULL,
  vectors BYTEA,
  PRIMARY KEY (owner_id, namespace, key),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX store_items_by_expires_at ON store_items (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE memory_preferences (
  owner_id VARCHAR NOT NULL,
  is_enabled BOOLEAN NOT NULL,
  instructions VARCHAR NOT NULL,
  PRIMARY KEY (owner_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE TABLE facts (
  owner_id VARCHAR NOT NULL,
  fact_id VARCHAR NOT NULL,
  content VARCHAR NOT NULL,
  category VARCHAR NOT NULL,
  confidence FLOAT NOT NULL,
  source VARCHAR NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  PRIMARY KEY (owner_id, fact_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE TABLE projects (
  project_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  name VARCHAR NOT NULL,
  instructions VARCHAR NOT NULL,
  is_deleted BOOLEAN NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  unindexed INTEGER DEFAULT '1' NOT NULL,
  PRIMARY KEY (project_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX ix_projects_owner_id ON projects (owner_id);
CREATE TABLE group_usage (
  group_id VARCHAR NOT NULL,
  day VARCHAR NOT NULL,
  currency VARCHAR NOT NULL,
  tokens BIGINT NOT NULL,
  cost BIGINT NOT NULL,
  PRIMARY KEY (group_id, day, currency),
  FOREIGN KEY(group_id) REFERENCES groups (group_id) ON DELETE CASCADE
);
CREATE TABLE budgets (
  budget_id VARCHAR NOT NULL,
  user_id VARCHAR,
  group_id VARCHAR,
  is_shared BOOLEAN NOT NULL,
  unit VARCHAR NOT NULL,
  amount BIGINT NOT NULL,
  period VARCHAR NOT NULL,
  warn_at FLOAT NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  PRIMARY KEY (budget_id),
  FOREIGN KEY(user_id) REFERENCES users (user_id) ON DELETE CASCADE,
  FOREIGN KEY(group_id) REFERENCES groups (group_id) ON DELETE CASCADE
);
CREATE INDEX ix_budgets_group_id ON budgets (group_id);
CREATE INDEX ix_budgets_user_id ON budgets (user_id);
CREATE TABLE shares (
  share_id VARCHAR NOT NULL,
  thread_id VARCHAR NOT NULL,
  title VARCHAR,
  is_public BOOLEAN NOT NULL,
  files JSON NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  messages JSON NOT NULL,
  PRIMARY KEY (share_id),
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE
);
CREATE INDEX ix_shares_thread_id ON shares (thread_id);
CREATE TABLE runs (
  run_id VARCHAR NOT NULL,
  thread_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  assistant_id VARCHAR NOT NULL,
  graph_id VARCHAR NOT NULL,
  multitask_strategy VARCHAR NOT NULL,
  position INTEGER NOT NULL,
  status VARCHAR(20) NOT NULL,
  attempt INTEGER NOT NULL,
  stop_reason VARCHAR(20),
  error JSON,
  checkpoint_id VARCHAR,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  metadata JSON NOT NULL,
  kwargs JSON NOT NULL,
  usage JSON DEFAULT '[]' NOT NULL,
  due_at TIMESTAMP WITH TIME ZONE,
  started_at TIMESTAMP WITH TIME ZONE,
  ended_at TIMESTAMP WITH TIME ZONE,
  cancel_reason VARCHAR,
  actor_claims JSON,
  actor_id VARCHAR DEFAULT '' NOT NULL,
  is_unattended BOOLEAN DEFAULT false NOT NULL,
  seen_interrupts JSON,
  reserved_tokens BIGINT DEFAULT '0' NOT NULL,
  reserved_costs JSON,
  failed_after VARCHAR,
  crashes INTEGER DEFAULT '0' NOT NULL,
  crashed_at_checkpoint VARCHAR,
  PRIMARY KEY (run_id),
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE
);
CREATE INDEX runs_active_by_actor ON runs (actor_id, status) WHERE status IN ('pending', 'running');
CREATE INDEX runs_failed ON runs (thread_id) WHERE failed_after IS NOT NULL;
CREATE UNIQUE INDEX runs_in_order ON runs (thread_id, position);
CREATE UNIQUE INDEX runs_one_running ON runs (thread_id) WHERE status = 'running';
CREATE INDEX runs_active ON runs (thread_id, position) WHERE status IN ('pending', 'running');
CREATE INDEX runs_by_owner ON runs (owner_id, created_at);
CREATE TABLE messages (
  thread_id VARCHAR NOT NULL,
  seq INTEGER NOT NULL,
  owner_id VARCHAR NOT NULL,
  run_id VARCHAR,
  fingerprint BIGINT NOT NULL,
  message_id VARCHAR NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  content BYTEA NOT NULL,
  PRIMARY KEY (thread_id, seq),
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE
);
CREATE TABLE branches (
  thread_id VARCHAR NOT NULL,
  parent_id VARCHAR NOT NULL,
  message_id VARCHAR NOT NULL,
  position INTEGER NOT NULL,
  checkpoint_id VARCHAR NOT NULL,
  messages JSON NOT NULL,
  title VARCHAR,
  title_source INTEGER NOT NULL,
  PRIMARY KEY (thread_id, parent_id, message_id),
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE
);
CREATE TABLE crons (
  cron_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  assistant_id VARCHAR NOT NULL,
  thread_id VARCHAR,
  schedule VARCHAR NOT NULL,
  timezone VARCHAR NOT NULL,
  payload JSON NOT NULL,
  metadata JSON NOT NULL,
  enabled BOOLEAN NOT NULL,
  on_run_completed VARCHAR,
  end_time TIMESTAMP WITH TIME ZONE,
  next_run_date TIMESTAMP WITH TIME ZONE,
  actor_claims JSON,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  last_error VARCHAR,
  actor_id VARCHAR DEFAULT '' NOT NULL,
  last_error_code VARCHAR,
  last_error_params JSON,
  last_run_id VARCHAR,
  deliver_to VARCHAR,
  delivery_error JSON,
  PRIMARY KEY (cron_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE,
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE
);
CREATE INDEX ix_crons_owner_id ON crons (owner_id);
CREATE INDEX ix_crons_thread_id ON crons (thread_id);
CREATE INDEX ix_crons_next_run_date ON crons (next_run_date);
CREATE TABLE project_members (
  project_id VARCHAR NOT NULL,
  user_id VARCHAR NOT NULL,
  role VARCHAR NOT NULL,
  PRIMARY KEY (project_id, user_id),
  FOREIGN KEY(project_id) REFERENCES projects (project_id) ON DELETE CASCADE,
  FOREIGN KEY(user_id) REFERENCES users (user_id) ON DELETE CASCADE
);
CREATE INDEX ix_project_members_user_id ON project_members (user_id);
CREATE TABLE indexed_files (
  file_id SERIAL NOT NULL,
  scope VARCHAR NOT NULL,
  thread_id VARCHAR,
  project_id VARCHAR,
  path VARCHAR NOT NULL,
  version VARCHAR NOT NULL,
  problem VARCHAR,
  PRIMARY KEY (file_id),
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE,
  FOREIGN KEY(project_id) REFERENCES projects (project_id) ON DELETE CASCADE
);
CREATE INDEX ix_indexed_files_project_id ON indexed_files (project_id);
CREATE INDEX ix_indexed_files_thread_id ON indexed_files (thread_id);
CREATE INDEX ix_indexed_files_scope ON indexed_files (scope);
CREATE TABLE jobs (
  job_id VARCHAR NOT NULL,
  kind VARCHAR NOT NULL,
  user_id VARCHAR NOT NULL,
  thread_id VARCHAR,
  run_id VARCHAR,
  payload JSON NOT NULL,
  due_at TIMESTAMP WITH TIME ZONE NOT NULL,
  attempts INTEGER NOT NULL,
  PRIMARY KEY (job_id),
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE,
  FOREIGN KEY(run_id) REFERENCES runs (run_id) ON DELETE CASCADE
);
CREATE INDEX ix_jobs_thread_id ON jobs (thread_id);
CREATE INDEX ix_jobs_due_at ON jobs (due_at);
CREATE INDEX ix_jobs_run_id ON jobs (run_id);
CREATE TABLE started_calls (
  mark_id SERIAL NOT NULL,
  run_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  attempt INTEGER NOT NULL,
  call_id VARCHAR NOT NULL,
  digest VARCHAR NOT NULL,
  task_id VARCHAR,
  PRIMARY KEY (mark_id),
  FOREIGN KEY(run_id) REFERENCES runs (run_id) ON DELETE CASCADE
);
CREATE INDEX ix_started_calls_run_id ON started_calls (run_id);
CREATE TABLE feedback (
  feedback_id VARCHAR NOT NULL,
  run_id VARCHAR NOT NULL,
  thread_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  message_id VARCHAR,
  rating INTEGER NOT NULL,
  comment VARCHAR,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  PRIMARY KEY (feedback_id),
  FOREIGN KEY(run_id) REFERENCES runs (run_id) ON DELETE CASCADE
);
CREATE INDEX ix_feedback_thread_id ON feedback (thread_id);
CREATE INDEX ix_feedback_run_id ON feedback (run_id);
CREATE TABLE channel_exchanges (
  channel VARCHAR NOT NULL,
  event_id VARCHAR NOT NULL,
  message JSON,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  notice VARCHAR,
  owner_id VARCHAR,
  run_id VARCHAR,
  reply_id VARCHAR,
  parts_sent INTEGER NOT NULL,
  cron_id VARCHAR,
  PRIMARY KEY (channel, event_id),
  FOREIGN KEY(cron_id) REFERENCES crons (cron_id) ON DELETE CASCADE
);
CREATE INDEX channel_exchanges_by_cron_id ON channel_exchanges (cron_id) WHERE cron_id IS NOT NULL;
CREATE INDEX ix_channel_exchanges_created_at ON channel_exchanges (created_at);
CREATE TABLE passages (
  passage_id SERIAL NOT NULL,
  scope VARCHAR NOT NULL,
  thread_id VARCHAR,
  seq INTEGER,
  file_id INTEGER,
  page INTEGER,
  content VARCHAR NOT NULL,
  terms VARCHAR NOT NULL,
  is_embedded BOOLEAN DEFAULT false NOT NULL,
  PRIMARY KEY (passage_id),
  FOREIGN KEY(thread_id, seq) REFERENCES messages (thread_id, seq) ON DELETE CASCADE,
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE,
  FOREIGN KEY(file_id) REFERENCES indexed_files (file_id) ON DELETE CASCADE
);
CREATE INDEX passages_to_embed ON passages (scope) WHERE NOT is_embedded;
CREATE INDEX passages_in_order ON passages (thread_id, seq);
CREATE INDEX passages_by_file_id ON passages (file_id) WHERE file_id IS NOT NULL;
CREATE INDEX ix_passages_scope ON passages (scope);
CREATE INDEX passage_terms ON passages USING gin (array_to_tsvector(string_to_array(terms, ' '))) WITH (fastupdate = off);
CREATE TABLE vectors (
  vector_id SERIAL NOT NULL,
  passage_id INTEGER NOT NULL,
  scope VARCHAR NOT NULL,
  model VARCHAR NOT NULL,
  vector BYTEA NOT NULL,
  PRIMARY KEY (vector_id),
  UNIQUE (passage_id),
  FOREIGN KEY(passage_id) REFERENCES passages (passage_id) ON DELETE CASCADE
);
CREATE INDEX vectors_in_order ON vectors (scope, vector_id);
CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
INSERT INTO alembic_version VALUES ('21');
