"""How a message tells its reader to set a reading option, in a command or in Python."""

from motewise._runtime.progress import in_command


def option(name: str, *values: str) -> str:
    """Advice to give a reading option one of these values."""
    flag = f"--{name.replace('_', '-')} {' or '.join(values)}"
    return _advice(flag, f"{name}={' or '.join(map(repr, values))}")


def column_option(**names: str) -> str:
    """Advice to name these columns by their roles."""
    flags = " ".join(f"--column {role}={name}" for role, name in names.items())
    return _advice(flags, f"columns={names}")


def _advice(flag: str, keyword: str) -> str:
    return flag if in_command.get() else f"ReadOptions({keyword}) (in a command, {flag})"
