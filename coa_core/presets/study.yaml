# The small models and the built-in world, at sizes that give useful intervals
extends: quickstart
teacher: {model: HuggingFaceTB/SmolLM2-360M-Instruct, max_plans: 2}
data:
  splits: {test: 300, dev: 200, sft: 240, rl: 1000, comas: 400, reworded: 100}
agent: {max_tool_calls: 6, max_tokens: 320}
sampler: {cache_tokens: 50000, max_batch: 256}
generate: {attempts: 4}
sft: {balanced_runs: 12, closing_review: true}
rl:
  steps: 16
  warmup_steps: 2
  tasks_per_step: 16
  group_size: 12
  sampling_rounds: 1
  validation: null
  focus: true
  temperature: 0.9
  overlong_penalty: false
  learner: {learning_rate: 3.0e-4}
comas:
  steps: 8
  warmup_steps: 2
  questions_per_step: 32
  temperature: 0.9
  validation: {every: 2, tasks: null}
  audit_tasks: 64
  learner: {learning_rate: 1.0e-4}
evaluate: {models: [base, plain, teacher, sft, rl, comas], teacher_tasks: null, plain_tokens: null}
xmas:
  pool: {small: HuggingFaceTB/SmolLM2-135M-Instruct, large: HuggingFaceTB/SmolLM2-360M-Instruct, agent: comas}
  helpers: [small, large, agent]
  max_tokens: 80
xmas_bench: {items_per_cell: 20}
xmas_design: {dev_questions: 120, questions: 300, team_questions: 60, teams: [proto, debate, agentverse, dylan], approaches: 4, cycles: 3}
