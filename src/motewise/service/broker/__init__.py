"""The MQTT broker: the connection, the messages that have come, and those that wait to go."""
