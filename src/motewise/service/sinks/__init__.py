"""Where events and estimates go: one file for each destination, behind `Sink`."""
