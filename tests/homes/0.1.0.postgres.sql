-- Sika's own tables on PostgreSQL, as release 0.1.0 created them.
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
  PRIMARY KEY (channel, event_id)
);
CREATE INDEX ix_channel_exchanges_created_at ON channel_exchanges (created_at);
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
CREATE TABLE daily_usage (
  owner_id VARCHAR NOT NULL,
  day VARCHAR NOT NULL,
  model VARCHAR NOT NULL,
  calls BIGINT NOT NULL,
  input_tokens BIGINT NOT NULL,
  output_tokens BIGINT NOT NULL,
  PRIMARY KEY (owner_id, day, model),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE
);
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
  PRIMARY KEY (thread_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id)
);
CREATE INDEX threads_by_update ON threads (visibility, owner_id, updated_at);
CREATE INDEX threads_by_expires_at ON threads (expires_at) WHERE expires_at IS NOT NULL;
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
  visitor JSON,
  webhook_due_at TIMESTAMP WITH TIME ZONE,
  webhook_attempts INTEGER DEFAULT '0' NOT NULL,
  PRIMARY KEY (run_id),
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE
);
CREATE INDEX runs_by_owner ON runs (owner_id, created_at);
CREATE INDEX runs_active_by_owner ON runs (owner_id, status) WHERE status IN ('pending', 'running');
CREATE INDEX runs_by_webhook_due_at ON runs (webhook_due_at) WHERE webhook_due_at IS NOT NULL;
CREATE INDEX runs_active ON runs (thread_id, position) WHERE status IN ('pending', 'running');
CREATE UNIQUE INDEX runs_in_order ON runs (thread_id, position);
CREATE UNIQUE INDEX runs_one_running ON runs (thread_id) WHERE status = 'running';
CREATE TABLE messages (
  thread_id VARCHAR NOT NULL,
  seq INTEGER NOT NULL,
  owner_id VARCHAR NOT NULL,
  run_id VARCHAR,
  fingerprint BIGINT NOT NULL,
  message_id VARCHAR NOT NULL,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  content JSON NOT NULL,
  PRIMARY KEY (thread_id, seq),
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
  visitor JSON,
  created_at TIMESTAMP WITH TIME ZONE NOT NULL,
  updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  last_error VARCHAR,
  PRIMARY KEY (cron_id),
  FOREIGN KEY(owner_id) REFERENCES users (user_id) ON DELETE CASCADE,
  FOREIGN KEY(assistant_id) REFERENCES assistants (assistant_id) ON DELETE CASCADE,
  FOREIGN KEY(thread_id) REFERENCES threads (thread_id) ON DELETE CASCADE
);
CREATE INDEX ix_crons_thread_id ON crons (thread_id);
CREATE INDEX ix_crons_owner_id ON crons (owner_id);
CREATE INDEX ix_crons_next_run_date ON crons (next_run_date);
CREATE TABLE started_calls (
  mark_id SERIAL NOT NULL,
  run_id VARCHAR NOT NULL,
  owner_id VARCHAR NOT NULL,
  attempt INTEGER NOT NULL,
  call_id VARCHAR NOT NULL,
  digest VARCHAR NOT NULL,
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
CREATE INDEX ix_feedback_run_id ON feedback (run_id);
CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
INSERT INTO alembic_version VALUES ('6');
