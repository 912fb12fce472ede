agent: {format: native, max_tokens: 512, max_tool_calls: 8}
comas:
  agents: 4
  audit_tasks: null
  discussion: {protocol: rounds, rounds: 4}
  discussions: 4
  enabled: false
  learner: {learning_rate: 1e-05, lora_rank: 16}
  normalise_by: agent
  questions_per_step: 32
  reward: peer
  steps: 50
  validation: {every: 10, tasks: null}
data:
  files:
    logs: {group: task_id, path: data/logs, use: trajectories}
  held_out: {dev: 0.1, test: 0.25}
  splits: {comas: 0, dev: 100, reworded: 0, rl: 0, sft: 0, test: 150}
evaluate:
  models: [base, sft]
  plain_tokens: null
  split: test
  teacher_tasks: null
filter: {min_interactions: 5}
generate: {attempts: 1, backend: torch, enabled: false}
hardware: {device: auto, dtype: mixed}
judge: null
max_outage_share: 0.1
rl:
  enabled: false
  group_size: 8
  learner: {learning_rate: 1e-05, lora_rank: 16}
  mini_batches: 1
  reward: correct
  sampling_rounds: 4
  steps: 50
  tasks_per_step: 32
  validation: {every: 10, tasks: null}
  warmup_steps: 5
sampler: {cache_tokens: 60000, context_tokens: 8192, max_batch: 64}
seed: 0
sft:
  batch_size: 2
  validation: null
  closing_review: true
  enabled: true
  epochs: 1
  learner: {gradient_checkpointing: true, learning_rate: 0.0003, lora_rank: 16, micro_batch_tokens: 6144}
  max_tokens: 4096
  peers: {}
student: ibm-granite/granite-4.0-350m
teacher: null
tools:
  custom: {}
  max_observation_chars: 8000
  python: false
  top_k: 3
  web: null
  wiki: false
xmas:
  helpers: []
  max_tokens: 1024
  pool: {agent: comas, large: HuggingFaceTB/SmolLM2-360M-Instruct, small: 
      HuggingFaceTB/SmolLM2-135M-Instruct}
xmas_bench: {enabled: false, items_per_cell: 60, max_roles: 3}
xmas_design:
  approaches: 4
  cycles: 3
  dev_questions: null
  questions: 200
  selectors: [by_domain, router, cascade, most_consistent, early_vote]
  team_questions: null
  teams: [proto]
