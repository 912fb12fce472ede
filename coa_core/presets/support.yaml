# A support agent for a small shop, with a database, a policy and an MCP server: docs/support-agent.md
student: HuggingFaceTB/SmolLM2-360M-Instruct
teacher: {model: "HuggingFaceTB/SmolLM3-3B:int8", style: chat, max_plans: 1, max_steps: 4, max_tokens: 96}
data:
  splits: {test: 100, dev: 30, sft: 96, rl: 120, comas: 0}
  files:
    train: {path: data/train.jsonl, use: train}
    test: {path: data/test.jsonl, use: test}
tools:
  python: false
  environment: {path: "plugins.tools:Shop"}
  mcp:
    carrier: {command: [python, plugins/tool_files/carrier.py], allow: [track_parcel]}
agent:
  max_tool_calls: 4
  max_tokens: 400
  format: native
  system: |-
    You are the support agent of a shop. Always look the order up first. If the customer gave no order number, ask for it.
    1. Cancel an order only if its status is pending.
    2. Change an address only if the status is pending.
    3. For a refund, the status does not matter. Always track the order's parcel, and refund only if the carrier says lost or damaged.
    If a rule forbids what the customer asks, change nothing, and tell them the status or what the carrier said.
hardware: {dtype: mixed}
sampler: {context_tokens: 4096, cache_tokens: 60000, max_batch: 64}
generate: {attempts: 2}
filter: {keep_unreflective: 1.0}
sft: {epochs: 2, batch_size: 3, learner: {learning_rate: 1.0e-3, lora_rank: 16, micro_batch_tokens: 2048}}
rl:
  steps: 1
  warmup_steps: 0
  tasks_per_step: 12
  group_size: 6
  sampling_rounds: 1
  mini_batches: 2
  validation: {every: 3}
  learner: {learning_rate: 1.0e-4, lora_rank: 16, micro_batch_tokens: 2048}
comas: {enabled: false}
evaluate: {models: [base, plain, sft, rl], plain_tokens: 96}
xmas_bench: {enabled: false}
