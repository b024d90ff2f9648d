from motewise.sensing.learn_to_sense.training import SamplerPolicy as SamplerPolicy  # MOVED
