"""NNBB's update in PyTorch and in JAX, each started from a copy of a Motewise state.

`step` runs one update on every device with the patterns and mini-batches given, for the check.
`run` is the whole job: act, store, sample, gradient, clipping and RMSProp.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import torch


def split_layers(flat, sizes):
    """(devices, parameters) as [weights, biases, weights, ...], each with devices first."""
    parts, at = [], 0
    for inputs, units in pairwise(sizes):
        layer = flat[:, at : at + units * (inputs + 1)].reshape(len(flat), units, inputs + 1)
        parts += [layer[..., :-1].astype(np.float32), layer[..., -1].astype(np.float32)]
        at += units * (inputs + 1)
    return parts


def copy_buffers(learner):
    """Inputs, patterns and rewards, each (devices, capacity, ...)."""
    replay = learner.replay
    inputs = replay.inputs.reshape(len(replay.seen), -1, learner.network.sizes[0])[:, :-1]
    return inputs.copy(), replay.outcomes.astype(np.int32) >> 1, np.float32(replay.outcomes & 1)


class TorchNnbb:
    """All devices' networks as batched tensors, and one update of them all under `torch.compile`.

    The backward pass is autograd's, traced into the same graph. `all_outputs` is as in `JaxNnbb`.
    """

    def __init__(self, scheme, all_outputs):
        torch.set_num_threads(1)
        learner, sizes = scheme.learner, scheme.learner.network.sizes
        self.rule, self.exploration = learner.optimiser, scheme.exploration
        self.batch, self.all_outputs = learner.replay.batch, all_outputs
        self.parameters, self.squares = (
            [torch.tensor(part) for part in split_layers(flat, sizes)]
            for flat in (learner.network.weights, learner.optimiser.squares)
        )
        self.buffer = torch.tensor(np.dstack(copy_buffers(learner)).astype(np.float32))
        self.seen, self.devices = torch.tensor(learner.replay.seen), torch.arange(len(self.buffer))
        self.compiled = torch.compile(self.update, fullgraph=True, dynamic=False)

    def hidden(self, parameters, inputs):
        for weights, biases in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
            inputs = torch.relu(dense(inputs, weights, biases))
        return inputs

    def values(self, parameters, inputs):
        return dense(self.hidden(parameters, inputs), *parameters[-2:])

    def loss(self, parameters, samples):
        inputs, patterns, rewards = samples[..., :-2], samples[..., -2].long(), samples[..., -1]
        if self.all_outputs:
            chosen = patterns[..., None] == torch.arange(parameters[-1].shape[1])
            values = (self.values(parameters, inputs) * chosen).sum(2)
        else:
            hidden = self.hidden(parameters, inputs)
            units = parameters[-2].gather(1, patterns[..., None].expand_as(hidden))
            values = (hidden * units).sum(2) + parameters[-1].gather(1, patterns)
        return ((rewards - values) ** 2).mean(1).sum()

    def learn(self, picks):
        rule = self.rule
        gradient = torch.func.grad(self.loss)(
            self.parameters, self.buffer[self.devices[:, None], picks]
        )
        norm = torch.sqrt(sum(part.flatten(1).square().sum(1) for part in gradient))
        clipping = rule.clip_norm / norm.clamp(min=rule.clip_norm)
        rate = rule.learning_rate / (1 + rule.learning_rate_decay * self.seen)
        for part, square, slope in zip(self.parameters, self.squares, gradient, strict=True):
            shape = (-1,) + (1,) * (part.dim() - 1)
            slope = slope * clipping.view(shape)
            square.copy_(rule.decay * square + (1 - rule.decay) * slope**2)
            part.sub_(rate.view(shape) * slope / (square.sqrt() + rule.epsilon))
        self.seen += 1

    def store(self, inputs, patterns, rewards):
        sample = torch.column_stack([inputs, patterns.float(), rewards])
        self.buffer[self.devices, self.seen % self.buffer.shape[1]] = sample

    def update(self, inputs, rewards):
        start, step, floor = self.exploration
        draws = torch.rand(len(rewards), 2 + self.batch)
        values = self.values(self.parameters, inputs[:, None])[:, 0]
        explores = draws[:, 0] < (start - step * self.seen).clamp(min=floor)
        any_pattern = (draws[:, 1] * values.shape[1]).long()
        self.store(inputs, torch.where(explores, any_pattern, values.argmax(1)), rewards)
        self.learn((draws[:, 2:] * self.buffer.shape[1]).long())

    def step(self, inputs, patterns, rewards, picks):
        self.store(*map(torch.tensor, (inputs, patterns, rewards)))
        self.learn(torch.tensor(picks))
        return [part.numpy() for part in self.parameters]

    def run(self, inputs, rewards):
        for given in zip(torch.from_numpy(inputs), torch.from_numpy(rewards), strict=True):
            self.compiled(*given)


def dense(inputs, weights, biases):
    """A layer of every device. A narrow one is a plain sum, which the compiler can fuse."""
    if min(weights.shape[1:]) == 1:
        return (inputs[:, :, None] * weights[:, None]).sum(3) + biases[:, None]
    return torch.baddbmm(biases[:, None], inputs, weights.mT)


class JaxNnbb:
    """One compiled scan over alarms, of an update mapped over devices, with buffers donated.

    `all_outputs` computes every pattern's value and masks it; otherwise each sample gathers its
    own output unit. Which is faster depends on the network.
    """

    def __init__(self, scheme, all_outputs):
        learner, sizes = scheme.learner, scheme.learner.network.sizes
        self.rule, self.exploration = learner.optimiser, scheme.exploration
        self.batch, self.all_outputs = learner.replay.batch, all_outputs
        # One row a sample, so that a mini-batch is a single gather.
        buffer = np.dstack(copy_buffers(learner)).astype(np.float32)
        state = (
            split_layers(learner.network.weights, sizes),
            split_layers(learner.optimiser.squares, sizes),
            buffer,
            learner.replay.seen.astype(np.int32),
        )
        self.state = jax.tree.map(jnp.array, state)
        self.key = jax.random.key(0, impl="unsafe_rbg")
        self.scan = jax.jit(lambda *given: jax.lax.scan(self.alarm, *given)[0], donate_argnums=0)

    def hidden(self, parameters, inputs):
        for weights, biases in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
            inputs = jax.nn.relu(inputs @ weights.T + biases)
        return inputs

    def values(self, parameters, inputs):
        return self.hidden(parameters, inputs) @ parameters[-2].T + parameters[-1]

    def loss(self, parameters, samples):
        inputs, patterns, rewards = samples[:, :-2], samples[:, -2].astype(int), samples[:, -1]
        if self.all_outputs:
            chosen = jax.nn.one_hot(patterns, len(parameters[-1]))
            values = (self.values(parameters, inputs) * chosen).sum(1)
        else:
            units = take(jnp.column_stack(parameters[-2:]), patterns)
            values = (self.hidden(parameters, inputs) * units[:, :-1]).sum(1) + units[:, -1]
        return jnp.mean((rewards - values) ** 2)

    def learn(self, state, inputs, pattern, reward, picks):
        (parameters, squares, buffer, seen), rule = state, self.rule
        sample = jnp.append(inputs, jnp.array([pattern, reward], jnp.float32))
        buffer = buffer.at[seen % len(buffer)].set(sample)
        gradient = jax.grad(self.loss)(parameters, take(buffer, picks))
        norm = jnp.sqrt(sum(jnp.sum(part**2) for part in gradient))
        gradient = [part * rule.clip_norm / jnp.maximum(norm, rule.clip_norm) for part in gradient]
        squares = jax.tree.map(
            lambda square, slope: rule.decay * square + (1 - rule.decay) * slope**2,
            squares,
            gradient,
        )
        rate = rule.learning_rate / (1 + rule.learning_rate_decay * seen)
        parameters = jax.tree.map(
            lambda part, slope, square: part - rate * slope / (jnp.sqrt(square) + rule.epsilon),
            parameters,
            gradient,
            squares,
        )
        return parameters, squares, buffer, seen + 1

    def update(self, state, inputs, reward, draws):
        parameters, _, buffer, seen = state
        start, step, floor = self.exploration
        pattern = jnp.where(
            draws[0] < jnp.maximum(floor, start - step * seen),
            (draws[1] * len(parameters[-1])).astype(int),
            self.values(parameters, inputs).argmax(),
        )
        return self.learn(state, inputs, pattern, reward, (draws[2:] * len(buffer)).astype(int))

    def alarm(self, state, given):
        inputs, rewards, key = given
        draws = jax.random.uniform(key, (len(rewards), 2 + self.batch))
        return jax.vmap(self.update)(state, inputs, rewards, draws), None

    def step(self, inputs, patterns, rewards, picks):
        return jax.jit(jax.vmap(self.learn))(self.state, inputs, patterns, rewards, picks)[0]

    def run(self, inputs, rewards):
        keys = jax.random.split(self.key, len(inputs) + 1)
        self.key = keys[0]
        self.state = jax.block_until_ready(self.scan(self.state, (inputs, rewards, keys[1:])))


def take(table, rows):
    return table.at[rows].get(mode="promise_in_bounds")
