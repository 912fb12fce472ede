# Every stage on the real small models, with a handful of tasks.
extends: quickstart
data:
  splits: {test: 3, dev: 2, sft: 10, rl: 4, comas: 2, reworded: 0}
hardware: {dtype: auto}
agent: {max_tool_calls: 3, max_tokens: 128}
sft: {epochs: 4, batch_size: 1, closing_review: true, validation: null}
rl: {steps: 1, tasks_per_step: 3, sampling_rounds: 1, mini_batches: 1, validation: null}
comas:
  questions_per_step: 2
  discussions: 2
evaluate: {models: [base, plain, teacher, sft, rl, comas], teacher_tasks: 5}
xmas: {helpers: [small, large, agent], max_tokens: 12}
xmas_bench: {max_roles: 1}
xmas_design: {dev_questions: 4, teams: [proto], questions: 2, team_questions: 2, max_votes: 2}
