from motewise.sensing.learn_to_sense.budgeted import Poller as Poller  # MOVED
