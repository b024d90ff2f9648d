"""Whether the service is doing its job, and if not, why."""
