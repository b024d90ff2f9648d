"""What every part stands on: errors, settings, compiling, threads, progress and plug-ins."""
