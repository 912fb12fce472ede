seed: 0
student: HuggingFaceTB/SmolLM2-135M-Instruct
teacher: {model: HuggingFaceTB/SmolLM2-360M-Instruct, style: completion, max_plans: 2, max_steps: 4, max_repairs: 1, max_tokens: 80}
judge: null
data:
  splits: {test: 200, dev: 100, sft: 0, rl: 0, comas: 0}
  files:
    gsm8k: {path: data/gsm8k_test.jsonl, use: train, domain: math, limit: 60}
    twowiki: {path: data/2wiki_test.jsonl, use: train, domain: qa, limit: 60}
    humaneval: {path: data/HumanEval.json, use: train, domain: code, limit: 30}
    mbpp: {path: data/MBPP.json, use: train, domain: code, limit: 30}
    scieval: {path: data/SciEval.json, use: train, domain: science, limit: 40}
    scibench: {path: data/SciBench.json, use: train, domain: science, limit: 20}
    medmcqa: {path: data/MedMCQA.json, use: train, domain: medicine, limit: 40}
    medqa: {path: data/MedQA.json, use: train, domain: medicine, limit: 20}
    wiki: {path: data/2wiki_corpus.jsonl, use: corpus}
tools:
  top_k: 1
  python: true
  web: null
  custom: {}
  max_observation_chars: 900
agent: {max_tool_calls: 6, max_tokens: 512}
hardware: {device: auto, dtype: mixed}
sampler: {context_tokens: 4096, max_batch: 64, cache_tokens: 12000}
max_outage_share: 0.1
generate: {enabled: false, backend: torch, attempts: 1}
filter: {min_interactions: 5}
sft:
  enabled: false
  epochs: 2
  batch_size: 16
  peers: {}
  learner: {learning_rate: 0.0002, lora_rank: 16}
rl:
  enabled: false
  reward: correct
  steps: 50
  tasks_per_step: 32
  group_size: 8
  sampling_rounds: 4
  mini_batches: 1
  learner: {learning_rate: 1e-05, lora_rank: 16}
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
  models: []
  split: test
xmas:
  pool: {small: HuggingFaceTB/SmolLM2-360M-Instruct, medium: 'HuggingFaceTB/SmolLM2-1.7B-Instruct:int8', large: 'HuggingFaceTB/SmolLM3-3B:int8',
    student: student}
  helpers: [medium, small]
  max_tokens: 384
  resident: 3
xmas_bench: {enabled: true, items_per_cell: 2, max_roles: 3}
xmas_design:
  questions: 200
  teams: []
  max_cost_ratio: 1
