"""Topology and the rest of provenance."""

import json
import os

import pytest

from fhelium_trace.runtime import driver
from fhelium_trace.runtime.masking import masked
from fhelium_trace.runtime.topology import CpuTopology, CudaDeviceInfo, CudaTopology


def test_cpu():
    cpu = CpuTopology.probe()
    assert (cpu.architecture, cpu.logical_processor_count) == (os.uname().machine, os.cpu_count())
    assert CpuTopology(**json.loads(json.dumps(cpu.as_dict()))) == cpu


def test_gpus_are_probed_without_a_context(machine):
    topology = CudaTopology.probe()
    assert topology.peer_access == ((True, True), (False, True))
    assert topology.devices[1] == CudaDeviceInfo.probe(1) and machine.count("contexts") == 0
    second = topology.as_dict()["devices"][1]
    assert (second["index"], second["device"], second["warp_size"]) == (1, "cuda:1", 1010)
    assert second["uuid"] == "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"
    with pytest.raises(ValueError, match="from 0 to 1"):
        CudaDeviceInfo.probe(2)


def test_without_cuda(monkeypatch):
    monkeypatch.setattr(driver, "LIBRARY", "libnothing.so")
    assert CudaTopology.probe().as_dict() == {"devices": [], "peer_access": []}
    with pytest.raises(RuntimeError, match="no CUDA device"):
        CudaDeviceInfo.probe(0)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--token abc --lr 3", "--token *** --lr 3"),
        ("--HF_TOKEN=abc db.password=abc", "--HF_TOKEN=*** db.password=***"),
        ("--api-key abc --wandb_key abc", "--api-key *** --wandb_key ***"),
        ("postgres://me:p@ss@db/runs", "postgres://me:***@db/runs"),
        ("https://xxxxxxxxxxxxxxxxxxxx@host/repo --pw abc", "https://***@host/repo --pw ***"),
        ("hf_" + "a" * 30, "***"),
        ("--max-tokens 512 --tokenizer gpt2 --bypass on monkey=1", None),
    ],
)
def test_secrets_are_masked(command, expected):
    assert masked(command.split()) == (expected or command).split()
