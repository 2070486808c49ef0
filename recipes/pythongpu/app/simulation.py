"""A pole balanced on a cart, stepped by CPU workers that never import PyTorch."""

from typing import List, NamedTuple

import numpy as np

CARTS = 16
LONGEST_EPISODE = 500
TIME_STEP = 0.02
GRAVITY, CART_MASS, POLE_MASS, HALF_POLE, PUSH = 9.8, 1.0, 0.1, 0.5, 10.0
TRACK_END, FALLEN_ANGLE = 2.4, 0.21


class Rollout(NamedTuple):
    """Arrays are by step, then by cart. `states` has one step more than the others."""

    states: np.ndarray
    actions: np.ndarray
    ended: np.ndarray


def step(state: np.ndarray, push_right: np.ndarray) -> np.ndarray:
    _, speed, angle, spin = state.T
    mass = CART_MASS + POLE_MASS
    sine, cosine = np.sin(angle), np.cos(angle)
    force = np.where(push_right, PUSH, -PUSH) + POLE_MASS * HALF_POLE * spin**2 * sine
    turning = (GRAVITY * sine - cosine * force / mass) / (
        HALF_POLE * (4 / 3 - POLE_MASS * cosine**2 / mass)
    )
    acceleration = (force - POLE_MASS * HALF_POLE * turning * cosine) / mass
    return np.asarray(state + TIME_STEP * np.stack([speed, acceleration, spin, turning], axis=1))


def play(policy: List[np.ndarray], steps: int, seed: List[int]) -> Rollout:
    """Runs the carts under a policy given as its two layers' weights and biases."""
    hidden_weight, hidden_bias, output_weight, output_bias = policy
    random = np.random.default_rng(seed)
    states = [random.uniform(-0.05, 0.05, (CARTS, 4))]
    actions, endings = [], []
    age = np.zeros(CARTS)
    for _ in range(steps):
        hidden = np.tanh(states[-1] @ hidden_weight.T + hidden_bias)
        logit = (hidden @ output_weight.T + output_bias)[:, 0]
        action = random.logistic(size=CARTS) < logit
        state = step(states[-1], action)
        age += 1
        has_failed = (np.abs(state[:, 0]) > TRACK_END) | (np.abs(state[:, 2]) > FALLEN_ANGLE)
        ended = has_failed | (age >= LONGEST_EPISODE)
        state[ended] = random.uniform(-0.05, 0.05, (int(ended.sum()), 4))
        age[ended] = 0
        states.append(state)
        actions.append(action)
        endings.append(ended)
    return Rollout(np.array(states), np.array(actions), np.array(endings))
