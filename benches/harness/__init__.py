"""What the benchmark commands share: models, jobs, engines and reports."""
