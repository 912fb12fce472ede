"""Text in, observation out. A model's mistake is an observation; an outage is an error."""
