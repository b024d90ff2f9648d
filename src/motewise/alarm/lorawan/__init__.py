"""Alarm bursts on LoRaWAN: the air that plays them, and what a site can do without a plan."""
