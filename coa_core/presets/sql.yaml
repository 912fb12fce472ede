# SmolLM3-3B teaches Granite 4.0 350M to answer questions with SQL, and RL improves it: docs/sql-agent.md
student: ibm-granite/granite-4.0-350m
teacher: {model: "HuggingFaceTB/SmolLM3-3B:int8", max_repairs: 1, max_tokens: 160}
data:
  splits: {test: 1000, dev: 500, sft: 900, rl: 4700, comas: 0}
  files:  # each row has db_id, question and query
    train: {path: data/train.jsonl, use: train}
    dev: {path: data/dev.jsonl, use: dev}
    test: {path: data/test.jsonl, use: test}
tools:
  python: false
  sql: {databases: data/databases, max_rows: 2}
agent: {max_tool_calls: 3, max_tokens: 200, format: native}
hardware: {dtype: mixed}
sampler: {context_tokens: 4096, cache_tokens: 100000, max_batch: 256}
sft: {epochs: 2, batch_size: 8, plans: false, validation: {tasks: 240}, learner: {learning_rate: 3.0e-4}}
rl:
  steps: 20
  warmup_steps: 2
  tasks_per_step: 32
  group_size: 8
  sampling_rounds: 1
  mini_batches: 2
  temperature: 0.9
  validation: {every: 10, tasks: 240}
  learner: {learning_rate: 6.0e-5}
comas:  # for questions without answers: docs/comas.md
  enabled: false
  steps: 20
  warmup_steps: 2
  questions_per_step: 32
  discussions: 8
  temperature: 0.9
  validation: {every: 10, tasks: 240}
  audit_tasks: 120
  learner: {learning_rate: 6.0e-5}
evaluate: {models: [base, plain, teacher, teacher_plain, sft, rl], teacher_tasks: 200, plain_tokens: 192}
xmas_bench: {enabled: false}
