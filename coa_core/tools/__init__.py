"""Tools turn text into observations. A model's mistake is an observation; an outage raises."""
