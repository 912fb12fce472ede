seed: 0
student: ibm-granite/granite-4.0-350m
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
    sft: 900
    rl: 4700
    comas: 0
    reworded: 0
  files:
    train:
      path: data/train.jsonl
      use: train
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
  cache_tokens: 100000
max_outage_share: 0.1
synthesize:
  tasks: 0
generate:
  enabled: true
  backend: torch
  attempts: 1
filter:
  min_interactions: 5
sft:
  enabled: true
  epochs: 2
  batch_size: 8
  closing_review: true
  peers: {}
  learner:
    learning_rate: 0.0003
    lora_rank: 16
  plans: false
  validation: null
rl:
  enabled: false
  reward: correct
  steps: 20
  warmup_steps: 2
  tasks_per_step: 32
  group_size: 8
  sampling_rounds: 1
  mini_batches: 2
  validation: null
  learner:
    learning_rate: 6.0e-05
    lora_rank: 16
  temperature: 0.9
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
  teacher_tasks: 200
  plain_tokens: 192
  split: test
xmas:
  pool:
    student: sft
    large: HuggingFaceTB/SmolLM3-3B:int8
  helpers:
  - student
  max_tokens: 512
xmas_bench:
  enabled: true
  items_per_cell: 1
  max_roles: 1
xmas_design:
  dev_questions: 200
  questions: 350
  teams: []
  team_questions: 0
  margin: 0.02
  max_votes: 1
