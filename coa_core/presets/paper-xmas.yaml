# X-MAS on the paper's 21 sets, with chat and reasoning models. It has not been run. Put the
# authors' files in data/, and serve the models and the judge. Test is held out from each set.
judge: {url: "http://127.0.0.1:8000/v1", model: meta-llama/Llama-3.1-70B-Instruct}
data:
  splits: {test: 3000, dev: 5000, sft: 0, rl: 0, comas: 0}
  files:
    AIME-2024: {path: data/AIME-2024.json, use: train, limit: 500}
    AQUA-RAT: {path: data/AQUA-RAT.json, use: train, limit: 500}
    GSM-Hard: {path: data/GSM-Hard.json, use: train, limit: 500}
    MATH-500: {path: data/MATH-500.json, use: train, limit: 500}
    HumanEval: {path: data/HumanEval.json, use: train, limit: 500}
    HumanEval-Plus: {path: data/HumanEval-Plus.json, use: train, limit: 500}
    MBPP: {path: data/MBPP.json, use: train, limit: 500}
    MBPP-Plus: {path: data/MBPP-Plus.json, use: train, limit: 500}
    GPQA: {path: data/GPQA.json, use: train, limit: 500}
    GPQA-Diamond: {path: data/GPQA-Diamond.json, use: train, limit: 500}
    SciBench: {path: data/SciBench.json, use: train, limit: 500}
    SciEval: {path: data/SciEval.json, use: train, limit: 500}
    SciKnowEval: {path: data/SciKnowEval.json, use: train, limit: 500}
    MedQA: {path: data/MedQA.json, use: train, limit: 500}
    MedMCQA: {path: data/MedMCQA.json, use: train, limit: 500}
    PubMedQA: {path: data/PubMedQA.json, use: train, limit: 500}
    FinanceBench: {path: data/FinanceBench.json, use: train, limit: 500}
    FinQA: {path: data/FinQA.json, use: train, limit: 500}
    FPB: {path: data/FPB.json, use: train, limit: 500}
    MMLU: {path: data/MMLU.json, use: train, limit: 500}
    MMLU-Pro: {path: data/MMLU-Pro.json, use: train, limit: 500}
sandbox: {require_isolation: true}
sampler: {max_batch: 256, rows_per_checkpoint: 4096}
generate: {enabled: false}
sft: {enabled: false}
rl: {enabled: false}
comas: {enabled: false}
evaluate: {models: []}
xmas:
  pool:
    qwen-7b: {url: "http://127.0.0.1:8001/v1", model: Qwen/Qwen2.5-7B-Instruct}
    qwen-32b: {url: "http://127.0.0.1:8002/v1", model: Qwen/Qwen2.5-32B-Instruct}
    qwen-coder: {url: "http://127.0.0.1:8003/v1", model: Qwen/Qwen2.5-Coder-32B-Instruct}
    qwen-math: {url: "http://127.0.0.1:8004/v1", model: Qwen/Qwen2.5-Math-7B-Instruct}
    llama: {url: "http://127.0.0.1:8005/v1", model: meta-llama/Llama-3.1-8B-Instruct}
    r1-32b: {url: "http://127.0.0.1:8006/v1", model: deepseek-ai/DeepSeek-R1-Distill-Qwen-32B, thinking_tokens: 16384}
  helpers: [qwen-7b, qwen-coder, llama]
  max_tokens: 2048
  temperature: 0.5
xmas_bench: {items_per_cell: 500, max_roles: 3}
xmas_design:
  questions: 3000
  teams: [proto, debate, agentverse, dylan]
  pool_sizes: true
  approaches: 4
  cycles: 3
