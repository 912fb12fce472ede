"""Small async functions over agents, each beside its prompts."""
