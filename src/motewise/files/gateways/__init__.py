"""What each kind of gateway sends and takes: one file for each, behind `Gateway`."""
