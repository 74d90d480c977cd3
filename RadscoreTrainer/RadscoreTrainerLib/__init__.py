"""The trainer's panel, console API and self-test."""
