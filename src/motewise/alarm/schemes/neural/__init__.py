"""The network, replay buffer and optimiser that each NNBB device holds."""
