"""Alarm plans for LoRaWAN: a delay, a channel and a spreading factor for each device."""
