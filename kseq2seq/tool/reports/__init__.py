"""What `inspect`, `evaluate`, `compare` and `audit` report, and what `fill` writes."""
