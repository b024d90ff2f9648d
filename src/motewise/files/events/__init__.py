"""Logs of JSON events: a network server's, a broker's, or plain ones."""
