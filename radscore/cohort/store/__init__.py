"""The cohort directory: its stored cases, outcomes and metadata."""
