"""The planner on plain arrays: scenes, their miss rates, and the search for a plan."""
