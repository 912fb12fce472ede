# An agent for your own database, with no questions to start from: docs/no-questions.md

# `coa check` validates this file, and after an edit `dvc repro` runs only what the edit affects.
# docs/params.md describes every key. Those that are left out here have their defaults.
seed: 0  # drives the whole run
student: ibm-granite/granite-4.0-350m  # a Hugging Face name or a folder

teacher:  # the agents whose runs the student learns from: docs/teacher.md
  model: HuggingFaceTB/SmolLM3-3B:int8  # a name, a folder, or {url: ..., model: ..., api_key_env: ...}
  style: chat  # completion suits small local models, and chat suits strong ones
  max_plans: 2  # above 1, a poor reflection or a low double check leads to a new plan
  max_steps: 8  # tool calls under one plan
  max_repairs: 1  # tries to mend code that ends in an error
  max_tokens: 160  # the longest reply of an agent
judge: null  # a model that grades tasks of kind `judged`

data:  # with no files, tasks and corpus are the built-in world's: docs/own-data.md
  splits: {test: 1000, dev: 100, sft: 600, rl: 0, comas: 0, reworded: 0}  # numbers of tasks
  files: {test: {path: data/test.jsonl, use: test}}

tools:  # docs/tools.md
  top_k: 3  # passages that a search returns
  python: false  # runs code in a sandbox: docs/sandbox.md
  web: null  # such as {provider: serper}, for web search and crawling
  custom: {}  # your own tools, by import path: plugins/tools.py
  max_observation_chars: 8000
  sql: {databases: data/databases, max_rows: 2}
agent: {max_tool_calls: 3, max_tokens: 200, format: native}  # the limits of one episode

hardware: {device: auto, dtype: mixed}
sampler: {context_tokens: 4096, max_batch: 128, cache_tokens: 50000}
max_outage_share: 0.1  # a stage stops if tools or the judge fail on a larger share of its episodes

synthesize:  # makes tasks from your database or documents: docs/no-questions.md
  tasks: 400
  examples: []  # a few questions as your users word them

generate:  # the teacher solves the sft tasks
  enabled: true
  backend: torch  # torch or vllm, here and in each later stage that samples: docs/vllm.md
  attempts: 1  # the most runs of one task
filter:
  min_interactions: 5  # a run with fewer blocks from role and tool agents is dropped

sft:  # the student imitates the runs that were kept
  enabled: true  # a training stage that is off hands its input model on
  epochs: 2
  batch_size: 8
  closing_review: true  # false leaves out the last reflection and check, which may never vary
  peers: {}  # further students for CoMAS, such as {a: {share: [0, 0.5]}, b: {share: [0.5, 1]}}
  learner: {learning_rate: 3.0e-4, lora_rank: 16}  # a rank of null trains all weights
  plans: false

rl:  # RL with live tools, by DAPO, GRPO, REINFORCE++ or PPO: docs/rl.md
  enabled: false
  reward: correct  # correct, f1, judge, correct_format, or your own: plugins/rewards.py
  steps: 50  # raise it later, and training goes on from the finished run
  warmup_steps: 5  # this short run needs none; give a longer one, or another student, about 5
  tasks_per_step: 32
  group_size: 8  # episodes of each task
  sampling_rounds: 4  # above 1, groups that teach nothing are replaced by new ones
  mini_batches: 1  # updates in one step
  validation: {every: 10, tasks: null}  # the curve follows these dev tasks, and the best weights are kept
  learner: {learning_rate: 1e-05, lora_rank: 16}

comas:  # agents solve and check each other's work: docs/comas.md
  enabled: false
  agents:  # models of different bases, or a number of copies of rl
  - model: rl
  - model: teacher
  reward: checked  # checked (agreement with other base models), or peer (the paper's judge)
  steps: 50
  questions_per_step: 32
  discussions: 8  # discussions of each question
  discussion:
    protocol: waves  # in waves all agents solve at once, and in rounds one after another
    rounds: 1  # waves or rounds in one discussion
  normalise_by: question
  validation: {every: 10, tasks: null}  # each agent keeps the weights that did best on dev
  audit_tasks: null  # dev tasks on which the reward is checked; null is all
  learner: {learning_rate: 1e-05, lora_rank: 16}

evaluate:
  models: [base, plain, sft]  # plain is the untrained student in an ordinary chat
  teacher_tasks: null  # of each domain; null is all
  plain_tokens: 192
  split: test  # use dev while you tune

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
  dev_questions: null  # dev tasks on which systems are tried; null is all
  cascade_steps: 4  # a cascade asks members in turn, until the evidence for an answer is enough
  teams: [proto]  # of proto, debate, agentverse and dylan
  questions: 200  # test tasks for the finalists
  team_questions: null  # test tasks for a team that is no finalist
  approaches: 4  # approaches that proto solves and merges
  cycles: 3  # times that proto evaluates and revises one of them
