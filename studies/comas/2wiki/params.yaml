# SmolLM3-3B teaches SmolLM2-360M to solve GSM8K with Python and 2WikiMultiHopQA with search, on a CPU.

# `coa check` validates this file, and after an edit `dvc repro` runs only what the edit affects.
# docs/params.md describes every key. Those that are left out here have their defaults.
seed: 0  # drives the whole run
student: HuggingFaceTB/SmolLM2-360M-Instruct  # a Hugging Face name or a folder

teacher:  # the agents whose runs the student learns from: docs/teacher.md
  model: HuggingFaceTB/SmolLM3-3B:int8  # or an endpoint, {url: ..., model: ..., api_key_env: ...}
  style: chat  # completion suits small local models, and chat suits strong ones
  max_plans: 2  # a poor reflection or a low double check leads to a new plan
  max_steps: 5  # tool calls under one plan
  max_repairs: 1  # tries to mend code that ends in an error
  max_tokens: 224  # the longest reply of an agent
judge:       # a model that grades tasks of kind `judged`

data:  # with no files, tasks and corpus are the built-in world's: docs/own-data.md
  splits: {test: 200, dev: 40, sft: 84, rl: 0, comas: 64}
  files:
    qa_train: {path: data/2wiki_train.jsonl, use: train, domain: qa}
    qa_test: {path: data/2wiki_test.jsonl, use: test, domain: qa}
    wiki: {path: data/2wiki_corpus.jsonl, use: corpus}

tools:  # docs/tools.md
  top_k: 1  # passages that a search returns
  python: true  # runs code in a sandbox: docs/sandbox.md
  web:       # such as {provider: serper}, for web search and crawling
  custom: {}  # your own tools, by import path: plugins/tools.py
  max_observation_chars: 900
agent: {max_tool_calls: 6, max_tokens: 512}  # the limits of one episode

hardware: {device: auto, dtype: mixed}
sampler: {context_tokens: 6144, max_batch: 64, cache_tokens: 60000}
max_outage_share: 0.1  # a stage stops if tools or the judge fail on a larger share of its episodes

generate:  # the teacher solves the sft tasks
  enabled: true
  backend: torch  # or vllm, here and in each later stage that samples: docs/vllm.md
  attempts: 1  # the most runs of one task
filter:
  min_interactions: 5  # a run with fewer blocks from role and tool agents is dropped

sft:  # the student imitates the runs that were kept
  enabled: true  # a training stage that is off hands its input model on
  epochs: 1
  batch_size: 2
  peers: {b: {}} # further students for CoMAS, such as {a: {share: [0, 0.5]}, b: {share: [0.5, 1]}}
  learner: {learning_rate: 1.0e-3, lora_rank: 32}  # a rank of null trains all weights

rl:  # DAPO with live tools; for GRPO, REINFORCE++ and PPO see docs/rl.md
  enabled: false
  reward: correct  # f1, judge, correct_format, or your own: plugins/rewards.py
  temperature: 0.8
  steps: 2  # raise it later, and training goes on from the finished run
  tasks_per_step: 8
  group_size: 6  # episodes of each task
  sampling_rounds: 1  # above 1, groups that teach nothing are replaced by new ones
  mini_batches: 1  # updates in one step
  learner: {learning_rate: 5.0e-5, lora_rank: 32}
  validation: {every: 3}

comas:  # agents solve and check each other's work: docs/comas.md
  enabled: true
  agents: [model: rl, model: sft:b] # the number of agents, or a list of models
  reward: checked # critics solve again with tools; vote and peer (the paper's judge) are others
  steps: 1
  questions_per_step: 32
  discussions: 1  # discussions of each question
  discussion: {protocol: waves, rounds: 1}
  normalise_by: question
  validation:                           # each agent keeps the weights that did best on dev
  audit_tasks: 0     # dev tasks on which the reward is checked; null is all
  learner: {learning_rate: 2.5e-4, lora_rank: 32}
  update: imitate
  warmup_steps: 0
  temperature: 0.8

evaluate:
  models: [before, comas]                          # plain is the student in an ordinary chat
  split: test  # use dev while you tune
  teacher_tasks: 100
  plain_passages: 4

xmas:  # measures a pool of models at five functions, and builds teams of them: docs/xmas.md
  pool:  # sft, rl and comas are this pipeline's own agents, with their tools
    small: HuggingFaceTB/SmolLM2-135M-Instruct
    large: HuggingFaceTB/SmolLM2-360M-Instruct
    agent: comas
  helpers: []  # their answers are revised, merged and judged; [] is the first 3
  max_tokens: 1024  # the length of a chat model's reply
xmas_bench:
  enabled: false  # false skips both X-MAS stages
  items_per_cell: 60  # dev tasks for each model, function and domain
  max_roles: 3  # roles that a planner may list
xmas_design:
  dev_questions:       # dev tasks on which systems are tried; null is all
  selectors: [by_domain, router, cascade, most_consistent, early_vote]  # the others are most_consistent and early_vote
  teams: [proto]  # the others are debate, agentverse and dylan
  questions: 200  # test tasks for the finalists
  team_questions:       # test tasks for a team that is no finalist
  approaches: 4  # approaches that proto solves and merges
  cycles: 3  # times that proto evaluates and revises one of them
