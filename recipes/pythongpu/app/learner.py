"""Proximal policy optimisation, on the GPU."""

import os
from typing import List

import numpy as np
import torch
from simulation import Rollout

DISCOUNT, TRACE_DECAY, CLIP, EPOCHS, HIDDEN = 0.98, 0.95, 0.2, 10, 64


def choose_device(allow_cpu: bool) -> str:
    """Runs a kernel, as a driver can be present and still have no code for the card."""
    try:
        torch.ones(8, device="cuda").sum().item()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        if not allow_cpu:
            raise SystemExit(f"the GPU cannot be used, and allow_cpu is off: {reason}") from None
        print(f"learning on the CPU, as allow_cpu permits: {reason}")
        return "cpu"
    return "cuda"


def network() -> torch.nn.Module:
    return torch.nn.Sequential(
        torch.nn.Linear(4, HIDDEN), torch.nn.Tanh(), torch.nn.Linear(HIDDEN, 1)
    )


class Learner:
    def __init__(self, device: str, learning_rate: float, seed: int) -> None:
        torch.manual_seed(seed)
        # The other reserved CPUs belong to the workers.
        torch.set_num_threads(1)
        self.device = device
        self.model = torch.nn.ModuleDict({"actor": network(), "critic": network()}).to(device)
        self.optimiser = torch.optim.Adam(self.model.parameters(), lr=learning_rate)
        self.episode_lengths: List[float] = []

    def policy(self) -> List[np.ndarray]:
        return [values.detach().cpu().numpy() for values in self.model["actor"].parameters()]

    def learn(self, rollout: Rollout) -> None:
        states, actions, ended = (
            torch.as_tensor(array, dtype=torch.float32, device=self.device) for array in rollout
        )
        actor, critic = self.model["actor"], self.model["critic"]

        def log_likelihood() -> torch.Tensor:
            return torch.distributions.Bernoulli(logits=actor(states[:-1])[..., 0]).log_prob(
                actions
            )

        with torch.no_grad():
            before = log_likelihood()
            values = critic(states)[..., 0]
            going_on = DISCOUNT * (1 - ended)
            advantages = (1 - DISCOUNT) + going_on * values[1:] - values[:-1]
            for time in reversed(range(len(advantages) - 1)):
                advantages[time] += going_on[time] * TRACE_DECAY * advantages[time + 1]
            returns = advantages + values[:-1]
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for _ in range(EPOCHS):
            ratio = (log_likelihood() - before).exp()
            gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
            loss = (critic(states[:-1])[..., 0] - returns).pow(2).mean() - gain.mean()
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
        episodes = rollout.ended.sum() + rollout.ended.shape[1]
        self.episode_lengths.append(float(rollout.ended.size / episodes))

    def save(self, path: str) -> None:
        """A kill at any moment leaves the old file or the new one."""
        state = (self.model.state_dict(), self.optimiser.state_dict(), self.episode_lengths)
        with open(path + ".partial", "wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(path + ".partial", path)

    def load(self, path: str) -> None:
        model, optimiser, self.episode_lengths = torch.load(path, map_location=self.device)
        self.model.load_state_dict(model)
        self.optimiser.load_state_dict(optimiser)
