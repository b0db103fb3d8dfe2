version: 1
default: coder
models:
  coder:
    model: qwen3:8b
    base_url: ${PUMP_SERVER}
    temperature: 0.6
    reasoning: off
    capabilities: {tools: true, vision: false, thinking: true, window: 4096}
    default_headers: {x-team: "${PUMP_TEAM:-pumps}"}
    extra_body: {top_k: 20}
    fallbacks: [spare]
    summary_model: spare
    harness_profile:
      system_prompt_suffix: Be brief.
      excluded_tools: [delete]
  spare:
    model: qwen3:8b
    base_url: ${PUMP_SERVER}
    max_retries: 0
