"""The sections of a report. Each adds the tables and figures of an `EvaluationResult` to a `Report`."""
