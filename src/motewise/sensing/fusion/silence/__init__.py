"""What the silence of a sensor that reports on change says about its reading."""
