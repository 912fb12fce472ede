seed: 0
student: HuggingFaceTB/SmolLM2-360M-Instruct
teacher: {model: 'HuggingFaceTB/SmolLM3-3B:int8', style: chat, max_plans: 2, max_steps: 5, max_repairs: 1, max_tokens: 224}
judge: null
data:
  splits: {test: 20, dev: 4, sft: 120, rl: 0, comas: 0}
  files:
    math_train: {path: data/gsm8k_train.jsonl, use: train, domain: math, limit: 31}
    qa_train: {path: data/2wiki_train.jsonl, use: train, domain: qa, limit: 93}
    qa_test: {path: data/2wiki_test.jsonl, use: test, domain: qa}
    wiki: {path: data/2wiki_corpus.jsonl, use: corpus}
tools:
  top_k: 1
  python: true
  web: null
  custom: {}
  max_observation_chars: 900
agent: {max_tool_calls: 6, max_tokens: 512}
hardware: {device: auto, dtype: mixed}
sampler: {context_tokens: 6144, max_batch: 64, cache_tokens: 50000}
max_outage_share: 0.1
generate: {enabled: true, backend: torch, attempts: 1}
filter: {min_interactions: 5}
sft:
  enabled: true
  epochs: 1
  batch_size: 2
  peers: {}
  learner: {learning_rate: 0.001, lora_rank: 32}
rl:
  enabled: false
  reward: correct
  steps: 12
  tasks_per_step: 16
  group_size: 8
  sampling_rounds: 4
  mini_batches: 1
  learner: {learning_rate: 0.0001, lora_rank: 32}
  validation: {every: 4}
comas:
  enabled: false
  agents: 4
  reward: peer
  steps: 50
  questions_per_step: 32
  discussions: 4
  discussion: {protocol: rounds, rounds: 4}
  normalise_by: agent
  validation: {every: 10, tasks: null}
  audit_tasks: null
  learner: {learning_rate: 1e-05, lora_rank: 16}
evaluate:
  models: [base, plain, teacher, teacher_plain, sft, rl]
  split: test
  teacher_tasks: 100
  plain_passages: 4
xmas:
  pool: {small: HuggingFaceTB/SmolLM2-135M-Instruct, large: HuggingFaceTB/SmolLM2-360M-Instruct, agent: comas}
  helpers: []
  max_tokens: 1024
xmas_bench: {enabled: false, items_per_cell: 60, max_roles: 3}
xmas_design:
  dev_questions: null
  selectors: [by_domain, router, cascade, most_consistent, early_vote]
  teams: [proto]
  questions: 200
  team_questions: null
  approaches: 4
  cycles: 3
