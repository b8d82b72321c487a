import os
import signal
from functools import partial

from opjoule.study.workers import attempt_jobs


def test_a_crash_names_its_job_and_spares_the_others():
    jobs = {
        "before": os.getpid,
        "crash": partial(signal.raise_signal, signal.SIGKILL),
        "after": os.getpid,
    }
    results, failures = attempt_jobs(jobs, workers=1, report=lambda _: None)
    assert results.keys() == {"before", "after"}
    assert failures == {"crash": "its process died (Killed)"}


def test_only_a_worker_has_its_keras_backend_set(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    results, _ = attempt_jobs({"a": partial(os.getenv, "KERAS_BACKEND")}, 1, lambda _: None)
    assert (results["a"], os.environ["KERAS_BACKEND"]) == ("tensorflow", "jax")
