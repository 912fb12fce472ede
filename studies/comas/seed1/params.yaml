# The small models and the built-in world, at sizes that give useful intervals: docs/results.md

# `coa check` validates this file, and after an edit `dvc repro` runs only what the edit affects.
# docs/params.md describes every key. Those that are left out here have their defaults.
seed: 1  # drives the whole run
student: HuggingFaceTB/SmolLM2-135M-Instruct  # a Hugging Face name or a folder

teacher:  # the agents whose runs the student learns from: docs/teacher.md
  model: HuggingFaceTB/SmolLM2-360M-Instruct:int8  # or an endpoint, {url: ..., model: ..., api_key_env: ...}
  style: completion  # completion suits small local models, and chat suits strong ones
  max_plans: 2  # a poor reflection or a low double check leads to a new plan
  max_steps: 4  # tool calls under one plan
  max_repairs: 1  # tries to mend code that ends in an error
  max_tokens: 80  # the longest reply of an agent
judge:       # a model that grades tasks of kind `judged`

data:  # with no files, tasks and corpus are the built-in world's: docs/own-data.md
  splits: {test: 300, dev: 200, sft: 240, rl: 1000, comas: 400}  # numbers of tasks
  files: {}  # such as {mine: {path: tasks.csv, use: train}, wiki: {path: docs/, use: corpus}}

tools:  # docs/tools.md
  top_k: 2  # passages that a search returns
  python: true  # runs code in a sandbox: docs/sandbox.md
  web:       # such as {provider: serper}, for web search and crawling
  custom: {}  # your own tools, by import path: plugins/tools.py
  max_observation_chars: 2000
agent: {max_tool_calls: 6, max_tokens: 320}  # the limits of one episode

hardware: {device: auto, dtype: mixed}
sampler: {context_tokens: 4096, max_batch: 256, cache_tokens: 50000}
max_outage_share: 0.1  # a stage stops if tools or the judge fail on a larger share of its episodes

generate:  # the teacher solves the sft tasks
  enabled: true
  backend: torch  # or vllm, here and in each later stage that samples: docs/vllm.md
  attempts: 4  # the most runs of one task
filter:
  min_interactions: 5  # a run with fewer blocks from role and tool agents is dropped

sft:  # the student imitates the runs that were kept
  enabled: true  # a training stage that is off hands its input model on
  epochs: 2
  batch_size: 2
  peers: {a: {share: [0, 0.5]}, b: {share: [0.5, 1]}} # further students for CoMAS, such as {a: {share: [0, 0.5]}, b: {share: [0.5, 1]}}
  learner: {learning_rate: 1.5e-3, lora_rank: 16}  # a rank of null trains all weights
  balanced_runs: 12

rl:  # DAPO with live tools; for GRPO, REINFORCE++ and PPO see docs/rl.md
  enabled: false
  reward: correct  # f1, judge, correct_format, or your own: plugins/rewards.py
  steps: 16  # raise it later, and training goes on from the finished run
  tasks_per_step: 16
  group_size: 12  # episodes of each task
  sampling_rounds: 1  # above 1, groups that teach nothing are replaced by new ones
  mini_batches: 2  # updates in one step
  learner: {learning_rate: 3.0e-4, lora_rank: 16}
  warmup_steps: 2
  focus: true
  temperature: 0.9
  overlong_penalty: false
  skip_certain: 0.99

comas:  # agents solve and check each other's work: docs/comas.md
  enabled: true
  agents: [model: sft:a, model: sft:b] # the number of agents, or a list of models
  reward: checked  # critics solve again with tools; vote and peer (the paper's judge) are others
  steps: 5
  questions_per_step: 64
  discussions: 1  # discussions of each question
  discussion:
    protocol: waves  # every agent solves at once
    rounds: 1  # waves that follow each other in one discussion
  normalise_by: question
  validation: {every: 5, tasks: 100}   # each agent keeps the weights that did best on dev
  audit_tasks: 50  # dev tasks on which the reward is checked; null is all
  learner: {learning_rate: 4.0e-4, lora_rank: 16}
  warmup_steps: 0
  temperature: 0.9
  skip_certain: 0.99

  update: imitate
evaluate:
  models: [before, comas]                         # plain is the student in an ordinary chat
  split: test  # use dev while you tune

xmas:  # measures a pool of models at five functions, and builds teams of them: docs/xmas.md
  pool:  # sft, rl and comas are this pipeline's own agents, with their tools
    small: HuggingFaceTB/SmolLM2-135M-Instruct
    large: HuggingFaceTB/SmolLM2-360M-Instruct
    agent: comas
  helpers: [small, large, agent]  # their answers are revised, merged and judged; [] is the first 3
  max_tokens: 80  # the length of a chat model's reply
xmas_bench:
  enabled: false # false skips both X-MAS stages
  items_per_cell: 20  # dev tasks for each model, function and domain
  max_roles: 2  # roles that a planner may list
xmas_design:
  dev_questions: 120  # dev tasks on which systems are tried; null is all
  selectors: [by_domain, router, cascade]  # the others are most_consistent and early_vote
  teams: [proto, debate, agentverse, dylan]  # the others are debate, agentverse and dylan
  questions: 300  # test tasks for the finalists
  team_questions: 60  # test tasks for a team that is no finalist
  approaches: 4  # approaches that proto solves and merges
  cycles: 3  # times that proto evaluates and revises one of them
