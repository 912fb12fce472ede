"""What a stage runs on: its models, tools and graders, its paths, provenance and resuming."""
