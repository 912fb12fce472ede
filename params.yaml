# The quickstart: the built-in world and two small models, sized for 2 CPU cores.
# `coa check` validates this file. After an edit, `dvc repro` reruns only what the edit affects.
# Every key, with those that are left out here: docs/params.md

seed: 0  # drives the whole run

student: HuggingFaceTB/SmolLM2-135M-Instruct  # a Hugging Face name or a folder

# A model that is never trained is a name, a folder, or an OpenAI-compatible endpoint such as
# {url: "http://127.0.0.1:8000/v1", model: my-model, api_key_env: MY_KEY}: docs/remote-models.md
teacher:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  roles: {}  # another model for any of planner, searcher, coder, reader, reflector, verifier
  style: completion  # small local models continue examples best; use chat for strong ones
  max_plans: 2  # a poor reflection or a low double check leads to a new plan
  max_steps: 4  # in one plan
  max_repairs: 1  # of code that ends in an error
  max_tokens: 80  # of a plan or a piece of code; other replies get a quarter
  temperature: 0.0
  retry_temperature: 0.7  # for plans and code after the first plan
  prompts: {}  # your own instructions and worked examples: docs/teacher.md

judge: null  # a model that grades tasks of kind `judged`

data:
  splits: {test: 60, dev: 20, sft: 100, rl: 60, comas: 20}  # numbers of tasks
  # With no files and no hub sets, tasks and corpus are the built-in world's: docs/own-data.md
  #   files:
  #     train: {path: data/hotpotqa_train.json, use: train}
  #     held_out: {path: data/hotpotqa_dev.json, use: test}
  #     wiki: {path: data/passages.jsonl, use: corpus}
  files: {}
  hub: {}

tools:  # docs/tools.md
  top_k: 2  # passages a search returns
  retrieve_url: null  # a /retrieve server, in place of the local index
  python: true
  web: null  # such as {provider: serper}, for web_search and crawl_page
  summariser: null  # a model that summarises crawled pages
  custom: {}  # your own, by import path: plugins/tools.py
  max_observation_chars: 2000

sandbox:  # docs/sandbox.md
  timeout_s: 6
  memory_mb: 1024
  require_isolation: false  # true refuses to run code without bubblewrap

max_outage_share: 0.1  # a stage stops if tools or the judge fail on more of its episodes

agent:  # limits on one chain-of-agents episode
  max_tool_calls: 5
  max_tokens: 224  # written by the model

hardware:
  device: auto  # auto, cpu or cuda
  dtype: auto  # auto is float32 on a CPU and bfloat16 on a GPU; mixed: docs/performance.md

sampler:  # each stage below chooses its `backend`: torch (in-process) or vllm
  deterministic: true  # torch: the same batches in every run; false never waits for a tool
  context_tokens: 4096
  cache_tokens: 20000  # torch: the size of the KV cache
  max_batch: 64
  rows_per_checkpoint: 512  # of generate, evaluate and X-MAS; the batch drains at each
  vllm:  # docs/vllm.md
    urls: {}  # running replicas by model name; a model without any gets a server of its own
    python: null  # the interpreter of a separate vLLM environment
    gpu_memory: 0.4  # the share of the GPU that each started server takes
    sleep: false  # true gives that memory to the learner during updates

run:  # nothing here changes a result
  checkpoint_seconds: 120  # between the checkpoints that training resumes from
  traces: 10  # episodes of each model that MLflow gets as traces

generate:
  enabled: true
  backend: torch
  attempts: 1  # at a task
  until_right: true  # false makes every attempt, also after a right one

filter:
  min_interactions: 5  # blocks written by role and tool agents
  keep_unreflective: 0.5  # the share of question-answering runs without a reflection that stays
  correction_weight: 2  # repeats of a run that had a low double check and still ended right
  instruction_checker: null  # a model that drops runs which ignore their task's instructions
  allow_empty: false  # true goes on with the untrained student if nothing survives

sft:
  enabled: true  # a training stage that is off hands its input model on
  epochs: 2
  batch_size: 2
  balanced_runs: 0  # above 0, a closing pass with so many runs of each domain and difficulty
  max_tokens: 4096  # longer trajectories are dropped and counted
  mask_observations: true
  teach_judge: true  # CoMAS's evaluator and scorer, from the teacher's right and wrong runs
  judge_runs: 24  # the most runs that they are taught from; null is all
  learner:
    learning_rate: 1.5e-3
    lora_rank: 16  # null trains all weights
    micro_batch_tokens: 512  # bounds memory, and does not change the update
    gradient_checkpointing: false
    processes: 1  # one a GPU, in any stage's learner: docs/cluster.md
    strategy: ddp  # or fsdp2, which shards weights and optimiser

rl:  # as DAPO; for GRPO, REINFORCE++ and PPO see docs/rl.md
  enabled: true
  backend: torch
  reward: correct  # f1, judge, correct_format, or your own: plugins/rewards.py
  selection: {}  # of tasks, by pass rate
  focus: false  # true draws more from the domains and difficulties that the policy fails at
  validation: null  # such as {every: 10}, to keep the checkpoint that is best on dev
  advantage: group  # reinforce or gae
  steps: 3
  warmup_steps: 0
  tasks_per_step: 6
  group_size: 4
  sampling_rounds: 1  # above 1, groups with equal rewards are replaced by new ones
  mini_batches: 2
  temperature: 1.0
  clip_low: 0.2
  clip_high: 0.28
  dual_clip: 10.0
  overlong_penalty: true
  kl_weight: 0.0
  skip_certain: null  # such as 0.99: tokens sampled with more probability are not trained
  correction_cap: 2.0  # vllm: the most that a token's importance weight can be
  learner:
    learning_rate: 1.0e-4
    lora_rank: 16
    micro_batch_tokens: 512
    gradient_checkpointing: false

comas:  # REINFORCE++ on peer rewards
  enabled: true
  backend: torch
  agents: 2  # l, or a list of models: docs/comas.md
  reward: peer  # no_evaluation, no_scoring, shuffled, majority or gold
  normalise_by: agent  # role or question
  steps: 2
  questions_per_step: 2
  discussions: 1  # of each question
  discussion:
    protocol: rounds  # or waves
    rounds: 2  # m
    evaluations: 1  # n, of each solution
    history: 1  # κ, the rounds that are remembered
    max_tokens: 24  # of an evaluation, or a scorer's reason
  temperature: 1.0
  clip: 0.2
  kl_weight: 0.0  # β
  audit_tasks: 6  # of dev, on which the peer reward is checked; null is all
  learner:
    learning_rate: 2.0e-5
    lora_rank: 16
    micro_batch_tokens: 512
    gradient_checkpointing: false

evaluate:
  backend: torch
  models: [base, teacher, sft, rl, comas]
  split: test  # dev while you tune
  temperature: 0.0
  scaling: null  # such as {samples: 4}, for pass@k, majority vote and best-of-N
  ways: null  # such as {models: [comas]}, for the four tests of the CoMAS paper

xmas:  # docs/xmas.md
  pool:  # by names of your choice; sft, rl and comas are this pipeline's agents, with their tools
    small: HuggingFaceTB/SmolLM2-135M-Instruct
    large: HuggingFaceTB/SmolLM2-360M-Instruct
    agent: comas
  model_list: null  # more members in the authors' format, such as plugins/model_lists/mine.json
  prices: {}  # of a million tokens by member, such as {input: 0.1, output: 0.4}
  resident: 2  # local base models in memory at once
  helpers: [small, large, agent]  # their answers are revised, merged and judged
  max_tokens: 40  # of a chat model's reply
  temperature: 0.5

xmas_bench:
  enabled: true  # false skips both X-MAS stages
  backend: torch
  items_per_cell: 2
  max_roles: 2  # that a planner may list

xmas_design:
  backend: torch
  questions: 6
  teams: [proto]  # debate, agentverse, dylan
  custom: {}  # your own, by import path: plugins/teams.py
  roles: {}  # set by hand, such as {all: {aggregation: large}}; the grid gives the rest
  max_cost: null  # of a question, in tokens or by xmas.prices
  max_votes: 64  # of the majority vote that a team is compared with
  pool_sizes: false  # true also runs the first team with the best 2, 4, … models
  approaches: 2  # of proto; the default is 4
  cycles: 1  # of proto's evaluating and revising; the default is 3
