"""Send-on-delta: sensors that report when they leave a deadband, and what their silence shows."""
