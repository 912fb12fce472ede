"""Errors, settings, processes, files and concurrency: what every other package builds on."""
