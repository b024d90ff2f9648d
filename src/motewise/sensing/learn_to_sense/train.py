from motewise.sensing.learn_to_sense.compare import train_sampler as train_sampler  # MOVED
