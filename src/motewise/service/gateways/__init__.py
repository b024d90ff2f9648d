"""What the gateways' topics and payloads mean."""
