import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_nn as tn

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(
    not MPIEXEC or not importlib.util.find_spec("mpi4py"), reason="needs mpi4py and mpiexec"
)


def run(name, folder, succeeds=True):
    """Run one program of ranks.py on three ranks. Under `-m mpi4py`, a failed check ends all."""
    script = Path(__file__).with_name("ranks.py")
    command = [MPIEXEC, "-n", "3", sys.executable, "-m", "mpi4py", script, name, folder]
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(tn.__file__).parents[1])}
    env["MPIR_CVAR_CH4_PROGRESS_THROTTLE"] = "1"  # a waiting rank of MPICH gives up its core
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done.stderr


def test_ranks_equal_one_process_on_the_same_batches_with_one_all_reduce_a_step(tmp_path):
    run("equal", tmp_path)


def test_ranks_agree_on_columns_and_early_stopping_and_one_shows_progress(tmp_path):
    assert run("agree", tmp_path).count(" 1/300 [00:00<?, ?epoch/s]") == 1


def test_each_rank_draws_its_own_dropout_masks(tmp_path):
    run("masks", tmp_path)


def test_a_fault_on_one_rank_reaches_all(tmp_path):
    run("fail", tmp_path)


def test_after_a_killed_rank_the_last_file_resumes_the_run(tmp_path):
    run("die", tmp_path, succeeds=False)
    run("resume", tmp_path)
