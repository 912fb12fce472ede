# The quickstart: the built-in world and two small models, sized for 2 CPU cores.

# `coa check` validates this file, and after an edit `dvc repro` runs only what the edit affects.
# docs/params.md describes every key. Those that are left out here have their defaults.
seed: 0  # drives the whole run
student: HuggingFaceTB/SmolLM2-135M-Instruct  # a Hugging Face name or a folder

teacher:  # the agents whose runs the student learns from: docs/teacher.md
  model: HuggingFaceTB/SmolLM2-360M-Instruct:int8  # a name, a folder, or {url: ..., model: ..., api_key_env: ...}
  style: completion  # completion suits small local models, and chat suits strong ones
  max_plans: 1  # above 1, a poor reflection or a low double check leads to a new plan
  max_steps: 4  # tool calls under one plan
  max_repairs: 1  # tries to mend code that ends in an error
  max_tokens: 80  # the longest reply of an agent
judge: null  # a model that grades tasks of kind `judged`

data:  # with no files, tasks and corpus are the built-in world's: docs/own-data.md
  splits: {test: 40, dev: 20, sft: 100, rl: 60, comas: 20, reworded: 30}  # numbers of tasks
  files: {}  # such as {mine: {path: tasks.csv, use: train}, wiki: {path: docs/, use: corpus}}

tools:  # docs/tools.md
  top_k: 2  # passages that a search returns
  python: true  # runs code in a sandbox: docs/sandbox.md
  web: null  # such as {provider: serper}, for web search and crawling
  custom: {}  # your own tools, by import path: plugins/tools.py
  max_observation_chars: 2000
agent: {max_tool_calls: 5, max_tokens: 224}  # the limits of one episode

hardware: {device: auto, dtype: mixed}
sampler: {context_tokens: 4096, max_batch: 64}
max_outage_share: 0.1  # a stage stops if tools or the judge fail on a larger share of its episodes

synthesize:  # makes tasks from your database or documents: docs/no-questions.md
  tasks: 0

generate:  # the teacher solves the sft tasks
  enabled: true
  backend: torch  # torch or vllm, here and in each later stage that samples: docs/vllm.md
  attempts: 1  # the most runs of one task
filter:
  min_interactions: 5  # a run with fewer blocks from role and tool agents is dropped

sft:  # the student imitates the runs that were kept
  enabled: true  # a training stage that is off hands its input model on
  epochs: 2
  batch_size: 2
  closing_review: false  # false leaves out the last reflection and check, which may never vary
  peers: {}  # further students for CoMAS, such as {a: {share: [0, 0.5]}, b: {share: [0.5, 1]}}
  learner: {learning_rate: 1.5e-3, lora_rank: 16}  # a rank of null trains all weights

rl:  # RL with live tools, by DAPO, GRPO, REINFORCE++ or PPO: docs/rl.md
  enabled: true
  reward: correct  # correct, f1, judge, correct_format, or your own: plugins/rewards.py
  steps: 2  # raise it later, and training goes on from the finished run
  warmup_steps: 0  # this short run needs none; give a longer one, or another student, about 5
  tasks_per_step: 3
  group_size: 4  # episodes of each task
  sampling_rounds: 2  # above 1, groups that teach nothing are replaced by new ones
  mini_batches: 2  # updates in one step
  validation: {every: 1, tasks: 10}  # the curve follows these dev tasks, and the best weights are kept
  learner: {learning_rate: 1.0e-4, lora_rank: 16}

comas:  # agents solve and check each other's work: docs/comas.md
  enabled: true
  agents:  # models of different bases, or a number of copies of rl
  - model: rl
  - model: teacher  # it is frozen: it solves, and never learns
  reward: checked  # checked (agreement with other base models), or peer (the paper's judge)
  steps: 1
  questions_per_step: 5
  discussions: 4  # discussions of each question
  validation: {every: 10, tasks: 3}  # each agent keeps the weights that did best on dev
  audit_tasks: 2  # dev tasks on which the reward is checked; null is all
  learner: {learning_rate: 2.0e-5, lora_rank: 16}

evaluate:
  models: [plain, sft, rl, comas]  # plain is the untrained student in an ordinary chat
  teacher_tasks: 15  # of each domain, if `teacher` is among the models; null is all
  plain_tokens: 64
  split: test  # use dev while you tune

xmas:  # measures a pool of models at five functions, and builds teams of them: docs/xmas.md
  pool:  # sft, rl and comas are this pipeline's own agents, with their tools
    small: HuggingFaceTB/SmolLM2-135M-Instruct
    large: HuggingFaceTB/SmolLM2-360M-Instruct:int8
    agent: comas
  helpers: [large, agent]  # their answers are revised, merged and judged; [] is the first 3
  max_tokens: 32  # the length of a chat model's reply
xmas_bench:
  enabled: true  # false skips both X-MAS stages
  items_per_cell: 1  # dev tasks for each model, function and domain
  max_roles: 2  # roles that a planner may list
xmas_design:
  dev_questions: 20  # dev tasks on which systems are tried; null is all
  teams: []  # raced against the cascades: proto, debate, agentverse or dylan
  questions: 40  # test tasks for the finalists
  team_questions: 0  # test tasks for a team that is no finalist
  approaches: 2  # approaches that proto solves and merges
  cycles: 1  # times that proto evaluates and revises one of them
