seed: 0
student: HuggingFaceTB/SmolLM2-135M-Instruct
teacher:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  style: completion
  max_plans: 2
  max_steps: 4
  max_repairs: 1
  max_tokens: 80
judge: null
data:
  splits:
    test: 505
    dev: 255
    sft: 0
    rl: 0
    comas: 0
  files:
    dev:
      path: data/dev.jsonl
      use: dev
    test:
      path: data/test.jsonl
      use: test
    other_dev:
      path: data/dev
      pattern: '*.jsonl'
      use: dev
    other_test:
      path: data/test
      pattern: '*.jsonl'
      use: test
tools:
  python: false
  sql:
    databases: data/databases
    max_rows: 2
agent:
  max_tool_calls: 3
  max_tokens: 200
  format: native
hardware:
  dtype: mixed
sampler:
  context_tokens: 4096
  cache_tokens: 24000
  max_batch: 96
max_outage_share: 0.1
synthesize:
  tasks: 0
generate:
  enabled: false
  backend: torch
  attempts: 1
filter:
  min_interactions: 5
sft:
  enabled: false
  epochs: 2
  batch_size: 16
  closing_review: true
  peers: {}
  learner:
    learning_rate: 0.0002
    lora_rank: 16
rl:
  enabled: false
  reward: correct
  steps: 50
  warmup_steps: 5
  tasks_per_step: 32
  group_size: 8
  sampling_rounds: 4
  mini_batches: 1
  validation:
    every: 10
    tasks: null
  learner:
    learning_rate: 1e-05
    lora_rank: 16
comas:
  enabled: false
  agents:
  - model: rl
  - model: teacher
  reward: checked
  steps: 50
  questions_per_step: 32
  discussions: 8
  validation:
    every: 10
    tasks: null
  audit_tasks: null
  learner:
    learning_rate: 1e-05
    lora_rank: 16
evaluate:
  models: []
  teacher_tasks: null
  plain_tokens: null
  split: test
xmas:
  pool:
    student: ../sql/artifacts/rl/model
    granite: ibm-granite/granite-4.0-350m
    smollm2: HuggingFaceTB/SmolLM2-1.7B-Instruct:int8
    smollm3: HuggingFaceTB/SmolLM3-3B:int8
  helpers:
  - granite
  max_tokens: 512
xmas_bench:
  items_per_cell: 20
  max_roles: 2
xmas_design:
  questions: 505
  teams:
  - proto
  team_questions: 60
  margin: 0.02
  cascade_steps: 4
  max_votes: 1
  max_cost_ratio: 1
