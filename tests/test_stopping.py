"""KeyboardInterrupt and requests that exceed memory, each in a subprocess."""

import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals and RLIMIT_AS")

LONG_RUNNING_SCRIPT = """
import signal, warnings, numpy as np, fastlasso as fl
signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.simplefilter("ignore")
x = np.linspace(0, 1, 200)
X = x[:, None] ** np.arange(1, 30)
y = np.sin(40 * x)
expected = fl.lasso(X, y, 0.01).coef
for call in (
    lambda iteration_limit: fl.lasso(X, y, 1e-12, solver="cd", tol=1e-14, max_iter=iteration_limit),
    lambda iteration_limit: fl.lasso(X, y, 1e-12, solver="ista", tol=1e-14, max_iter=iteration_limit),
    lambda iteration_limit: fl.stagewise_path(X, y, 1e-12, iteration_limit),
    lambda iteration_limit: fl.gradient_descent(X, y, max_iter=iteration_limit),
):
    call(5)
    try:
        print("running", flush=True)
        call(10**12)
    except KeyboardInterrupt:
        print(np.array_equal(fl.lasso(X, y, 0.01).coef, expected), flush=True)
"""

OVERSIZED_SCRIPT = """
import resource, numpy as np, scipy.sparse as sp, fastlasso as fl
rng = np.random.default_rng(0)
n = 300_000
X = rng.normal(size=(20, 100_000))
y = rng.normal(size=20)
S = sp.eye_array(n, format="csr")
z = rng.normal(size=n)
resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
for call in (
    lambda: fl.lasso_cv(X, y, alphas=10**10),
    lambda: fl.lasso(X, np.ones((20, 50_000)), 1.0),
    lambda: fl.ridge_path(X, y, 10**10),
    lambda: fl.ridge_gcv(X, y, 10**8, "loo"),
    lambda: fl.ridge(S, z, 1.0, solver="direct"),
    lambda: fl.ridge(S, z, 1.0, penalty_factor=np.arange(n) % 2),
    lambda: fl.ols(S, z),
    lambda: fl.ols(S, z, "qr"),
    lambda: fl.Moments.from_arrays(X, y),
):
    try:
        call()
    except ValueError as error:
        print(error)
print(fl.ridge(X, y, 1.0).converged)
"""


def test_sigint_interrupts_a_long_call_and_the_next_call_succeeds():
    with subprocess.Popen([sys.executable, "-c", LONG_RUNNING_SCRIPT], stdout=subprocess.PIPE, text=True) as child:
        try:
            for _ in range(4):
                assert child.stdout.readline() == "running\n"
                time.sleep(0.2)
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == "True\n"
        finally:
            child.kill()


def test_oversized_request_is_rejected_with_its_size():
    process = subprocess.run([sys.executable, "-c", OVERSIZED_SCRIPT], capture_output=True, text=True, timeout=600)
    *error_lines, last_line = process.stdout.splitlines() or [""]
    assert len(error_lines) == 9, process.stderr
    assert all(" GB" in line for line in error_lines), process.stderr
    assert last_line == "True", process.stderr
