# A config in DeerFlow's spelling, as a team might have kept it.
config_version: 34
log_level: info
token_usage: {enabled: true}

models:
  - name: house
    use: deerflow.models.patched_deepseek:PatchedChatDeepSeek
    model: house-large
    api_base: $HOUSE_URL
    api_key: $HOUSE_KEY
    max_tokens: 900
    supports_thinking: yes
    when_thinking_enabled:
      extra_body: {enable_thinking: yes}
  - name: subscription
    use: deerflow.models.openai_codex_provider:CodexChatModel
    model: codex
  - name: rack
    use: deerflow.models.mindie_provider:MindIEChatModel
    model: rack-coder
    base_url: $HOUSE_URL
    api_key: unused
    read_timeout: 700
    pool_timeout: 20

tool_groups:
  - name: web
  - name: files

tools:
  - name: image_search
    group: web
    use: deerflow.community.image_search.tools:image_search_tool
  - name: web_search
    group: web
    use: deerflow.community.ddg_search.tools:web_search_tool
    max_results: 7
    region: se-sv
  - name: web_fetch
    group: web
    use: deerflow.community.browserless.tools:web_fetch_tool
    token: rendering-key
    timeout_s: 12
  - name: grep
    group: files
    use: deerflow.sandbox.tools:grep_tool
    max_results: 40
  - name: bash
    group: bash
    use: deerflow.sandbox.tools:bash_tool

sandbox:
  use: deerflow.sandbox.local:LocalSandboxProvider
  allow_host_bash: true
  read_file_output_max_chars: 0
  ls_output_max_chars: 9000

subagents:
  timeout_seconds: 240
  max_total_per_run: 4
  max_turns: 30
loop_detection:
  warn_threshold: 4
  hard_limit: 8
tool_output:
  externalize_min_chars: 6000
llm_call:
  retry_max_attempts: 2
  retry_base_delay_ms: 250
memory:
  enabled: true
  backend_config:
    token_counting: char
skills:
  container_path: /mnt/skills
title:
  max_words: 4
  model_name: null
skill_scan:
  enabled: false
