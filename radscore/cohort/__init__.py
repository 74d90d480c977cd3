"""The cohort model: cases, patient groups, outcomes and feature tables."""
