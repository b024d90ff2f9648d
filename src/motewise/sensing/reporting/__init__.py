"""How sensors that report by themselves should do it."""
