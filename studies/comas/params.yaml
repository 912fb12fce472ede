seed: 0
student: ../sql/artifacts/rl/model
teacher:
  model: HuggingFaceTB/SmolLM3-3B:int8
  style: chat
  max_plans: 2
  max_steps: 8
  max_repairs: 1
  max_tokens: 160
judge: null
data:
  splits:
    test: 1000
    dev: 500
    sft: 0
    rl: 0
    comas: 400
    unlabelled: 0
  files:
    questions:
      path: data/unlabelled.jsonl
      use: unlabelled
    dev:
      path: data/dev.jsonl
      use: dev
    test:
      path: data/test.jsonl
      use: test
tools:
  top_k: 3
  python: false
  web: null
  custom: {}
  max_observation_chars: 8000
  sql:
    databases: data/databases
    max_rows: 2
agent:
  max_tool_calls: 3
  max_tokens: 200
  format: native
hardware:
  device: auto
  dtype: mixed
sampler:
  context_tokens: 4096
  max_batch: 256
  cache_tokens: 40000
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
  batch_size: 8
  closing_review: true
  peers: {}
  learner:
    learning_rate: 0.0003
    lora_rank: 16
  plans: false
  validation:
    tasks: 240
rl:
  enabled: false
  reward: correct
  steps: 20
  warmup_steps: 2
  tasks_per_step: 32
  group_size: 8
  sampling_rounds: 1
  mini_batches: 2
  validation:
    every: 10
    tasks: 240
  learner:
    learning_rate: 6.0e-05
    lora_rank: 16
  temperature: 0.9
comas:
  enabled: true
  agents:
  - model: rl
  - model: teacher
  reward: checked
  steps: 20
  questions_per_step: 32
  discussions: 8
  validation:
    every: 10
    tasks: null
  audit_tasks: null
  learner:
    learning_rate: 6.0e-05
    lora_rank: 16
  warmup_steps: 2
  temperature: 0.9
evaluate:
  models:
  - before
  - comas
  teacher_tasks: 200
  plain_tokens: 192
  split: test
xmas:
  pool:
    small: HuggingFaceTB/SmolLM2-135M-Instruct
    large: HuggingFaceTB/SmolLM2-360M-Instruct
    agent: comas
  helpers: []
  max_tokens: 1024
xmas_bench:
  enabled: false
  items_per_cell: 60
  max_roles: 3
xmas_design:
  dev_questions: null
  teams:
  - proto
  questions: 200
  team_questions: null
  approaches: 4
  cycles: 3
