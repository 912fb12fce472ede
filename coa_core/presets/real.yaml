# SmolLM3-3B teaches SmolLM2-360M to solve GSM8K with Python and 2WikiMultiHopQA with search, on a CPU.
student: HuggingFaceTB/SmolLM2-360M-Instruct
teacher: {model: "HuggingFaceTB/SmolLM3-3B:int8", style: chat, max_steps: 5, max_tokens: 224}
data:
  splits: {test: 500, dev: 120, sft: 700, rl: 660, comas: 0}
  hub:  # a training question that is also a test question is left out
    math_train: {dataset: openai/gsm8k, subset: main, use: train, domain: math, limit: 740}
    math_test: {dataset: openai/gsm8k, subset: main, use: test, domain: math, limit: 300}
    qa_train: {dataset: framolfese/2WikiMultihopQA, split: validation, use: train, domain: qa, limit: 940}
    qa_test: {dataset: framolfese/2WikiMultihopQA, split: validation, use: test, domain: qa, limit: 200}
    wiki: {dataset: framolfese/2WikiMultihopQA, split: validation, use: corpus, limit: 940}
tools: {top_k: 1, max_observation_chars: 900}
agent: {max_tool_calls: 6, max_tokens: 512}
hardware: {dtype: mixed}
sampler: {context_tokens: 6144, cache_tokens: 80000, max_batch: 64}
sft: {epochs: 2, batch_size: 4, learner: {learning_rate: 1.0e-3, lora_rank: 32}}
rl: {steps: 12, tasks_per_step: 16, group_size: 8, validation: {every: 4}, learner: {learning_rate: 1.0e-4, lora_rank: 32}}
comas: {enabled: false}
evaluate: {models: [base, plain, teacher, teacher_plain, sft, rl], teacher_tasks: 100, plain_passages: 4}
xmas_bench: {enabled: false}
