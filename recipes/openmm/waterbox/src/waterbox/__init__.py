"""Simulates a box of water, and saves its atoms and energies at each frame."""

from __future__ import annotations

import argparse
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openmm
from openmm import app, unit

# The recipe names these two.
CHECKPOINT = Path("state.xml")
PROGRESS = Path("progress")


@dataclass
class Config:
    edge_nm: float
    kelvin: float
    frames: int
    steps_per_frame: int
    seed: int


def load_plugins() -> None:
    """On Windows, OpenMM finds none if their path has an accent. The way from the slot has none."""
    if openmm.Platform.getNumPlatforms() == 1:
        folder = Path(openmm.version.openmm_library_path, "plugins")
        openmm.Platform.loadPluginsFromDirectory(os.path.relpath(folder))


def new_simulation(config: Config) -> Any:
    """The same box each time, on the card if there is one and otherwise on the CPU."""
    force_field = app.ForceField("amber14/tip3p.xml")
    box = app.Modeller(app.Topology(), [])
    box.addSolvent(force_field, boxSize=openmm.Vec3(1, 1, 1) * config.edge_nm)
    system = force_field.createSystem(
        box.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.9, constraints=app.HBonds
    )

    def on_platform(name: str, properties: dict[str, str]) -> Any:
        integrator = openmm.LangevinMiddleIntegrator(config.kelvin, 1.0, 0.002)
        platform = openmm.Platform.getPlatformByName(name)
        return app.Simulation(box.topology, system, integrator, platform, properties)

    if "BOINCPACK_OPENCL_DEVICE" in os.environ:
        place = os.environ["BOINCPACK_OPENCL_PLATFORM"]
        device = os.environ["BOINCPACK_OPENCL_DEVICE"]
        simulation = on_platform("OpenCL", {"OpenCLPlatformIndex": place, "DeviceIndex": device})
    else:
        try:
            simulation = on_platform("CUDA", {"Precision": "mixed"})
        except openmm.OpenMMException as error:
            print(f"no CUDA: {error}")
            os.environ["OPENMM_CPU_THREADS"] = os.environ.get("BOINCPACK_THREADS", "1")
            simulation = on_platform("CPU", {"Threads": os.environ["OPENMM_CPU_THREADS"]})
    print(f"running on {simulation.context.getPlatform().getName()}")
    simulation.context.setPositions(box.positions)
    return simulation


def save_frame(simulation: Any, stem: Path) -> None:
    state = simulation.context.getState(getPositions=True, getEnergy=True)
    with stem.with_suffix(".pdb").open("w") as atoms:
        app.PDBFile.writeFile(simulation.topology, state.getPositions(), atoms)
    energies = {
        "potential": state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole),
        "kinetic": state.getKineticEnergy().value_in_unit(unit.kilojoule_per_mole),
    }
    stem.with_suffix(".json").write_text(json.dumps(energies))


def save_start(simulation: Any, path: Path) -> None:
    """Every host has the same atoms in the same places, and so must find the same figures."""
    state = simulation.context.getState(getEnergy=True, getForces=True)
    forces = state.getForces().value_in_unit(unit.kilojoule_per_mole / unit.nanometer)
    figures = {
        "potential": state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole),
        "force_norm": math.hypot(*(part for force in forces for part in force)),
    }
    path.write_text(json.dumps(figures))


def save_checkpoint(simulation: Any) -> None:
    # A state loads on any card, and a rename leaves no half of one if the task is stopped.
    unfinished = CHECKPOINT.with_suffix(".new")
    simulation.saveState(str(unfinished))
    unfinished.replace(CHECKPOINT)


def start_from_checkpoint(simulation: Any, seed: int) -> None:
    """A state lacks the random generator. So each frame starts as it would after a restart."""
    # OpenMM takes 0 for a new seed each time.
    simulation.integrator.setRandomNumberSeed(abs(seed) + 1)
    simulation.context.reinitialize()
    simulation.loadState(str(CHECKPOINT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--into", type=Path, required=True, help="the folder for the frames")
    arguments = parser.parse_args()
    config = Config(**json.loads(arguments.config.read_text(encoding="utf-8-sig")))
    arguments.into.mkdir(exist_ok=True)

    load_plugins()
    simulation = new_simulation(config)
    if CHECKPOINT.exists():
        simulation.loadState(str(CHECKPOINT))
        print(f"resuming at step {simulation.currentStep}")
    else:
        save_start(simulation, arguments.into / "start.json")
        simulation.minimizeEnergy(maxIterations=50)
        simulation.context.setVelocitiesToTemperature(config.kelvin, config.seed)
        save_checkpoint(simulation)
    for frame in range(simulation.currentStep // config.steps_per_frame, config.frames):
        start_from_checkpoint(simulation, config.seed + frame)
        simulation.step(config.steps_per_frame)
        save_frame(simulation, arguments.into / f"frame{frame:04}")
        save_checkpoint(simulation)
        PROGRESS.write_text(f"{(frame + 1) / config.frames}\n")
