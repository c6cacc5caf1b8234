# Copy this to config.yaml, which then takes the place of the one that the web app keeps in .sika.
# An edit applies to the next request. docs/configuration.md leads to every key.

models: # The first is the default.
  - name: gpt
    model: gpt-5.4-mini
    api_key: $OPENAI_API_KEY # From the environment, or from a .env file beside this one.
    supports_vision: true
    supports_reasoning_effort: true

  # - name: claude
  #   use: langchain_anthropic:ChatAnthropic
  #   model: claude-sonnet-5-6
  #   api_key: $ANTHROPIC_API_KEY
  #   supports_vision: true

  # Any OpenAI-compatible endpoint: DeepSeek, OpenRouter, vLLM, Ollama, llama.cpp.
  # - name: deepseek
  #   model: deepseek-flash
  #   base_url: https://api.deepseek.com/v1
  #   api_key: $DEEPSEEK_API_KEY
  #   supports_thinking: true
  #   when_thinking_enabled:
  #     extra_body: {thinking: {type: enabled}}

log_level: info

server:
  langgraph_defaults: true # Queue a run on a busy thread, and the rest of what LangGraph's clients expect.

runs:
  timeout_seconds: 3600

middleware:
  sandbox:
    allowed_hosts: []  # such as your package index's hosts, to let the agent install packages
  summarization:
    trigger: {type: fraction, value: 0.8}
