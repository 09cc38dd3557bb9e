"""Untrained densities, with weights far from those that they begin with."""

import numpy as np
import pytest
import torch
from scipy import stats
from zuko.transforms import MonotonicRQSTransform

from remcmpi.sbi.densities import Flow, Histogram, Mixture, Student
from remcmpi.sbi.networks import Network
from remcmpi.sbi.plan import Plan
from remcmpi.sbi.splines import BOUND, inverse_spline, spline


def shaken(density, by):
    for weight in density.parameters():
        weight.data += by * torch.randn_like(weight)
    return density.double()


def test_splines_are_zukos():
    torch.manual_seed(0)
    x, shapes = 3 * torch.randn(500, 2).double(), 2 * torch.randn(500, 2, 23).double()
    # zuko limits its numbers by one `slope`, and the sizes to half the range of the slopes.
    widths, heights, slopes = (shapes / (1 + shapes.abs() / 5)).split(8, -1)
    theirs = MonotonicRQSTransform(
        widths / (1 - widths.abs() / 5),
        heights / (1 - heights.abs() / 5),
        slopes / (1 - slopes.abs() / 10),
        BOUND,
        np.exp(-10),
    )
    y, log_slopes = spline(x, shapes)
    assert (x.abs() > BOUND).any()
    torch.testing.assert_close((y, log_slopes), theirs.call_and_ladj(x))
    torch.testing.assert_close(inverse_spline(y, shapes), x)


def test_extreme_splines_stay_finite_in_float32():
    torch.manual_seed(0)
    x = torch.cat([3 * torch.randn(20_000), torch.tensor([-BOUND, BOUND, -1e9, 1e9]).repeat(500)])
    shapes = (1000 * torch.randn(len(x), 23)).requires_grad_()
    y, log_slopes = spline(x, shapes)
    (y + log_slopes).sum().backward()
    assert all(each.isfinite().all() for each in (y, log_slopes, shapes.grad, inverse_spline(x, shapes)))
    assert (log_slopes[x.abs() > BOUND].abs() < 1e-3).all()


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_flows_density_is_that_of_its_draws(size):
    torch.manual_seed(0)
    flow, context, noise = shaken(Flow(size, 3), 0.1), torch.randn(1, 3).double(), torch.randn(1, 1, size + 1).double()
    with torch.no_grad():
        nudges = 1e-7 * torch.eye(size + 1)[1:, None].double()
        jacobian = (flow.sample(noise + nudges, context) - flow.sample(noise - nudges, context))[:, 0] / 2e-7
        expected = stats.norm.logpdf(noise[..., 1:]).sum() - float(jacobian.slogdet()[1])
        assert float(flow.log_prob(flow.sample(noise, context), context)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("kind", "size", "options"), [(Mixture, 2, 3), (Histogram, 1, [0, 0.1, 0.6, 1])])
@torch.no_grad()
def test_draws_follow_the_density_of_their_own_context(kind, size, options):
    torch.manual_seed(0)
    density, context = shaken(kind(size, 3, options), 0.2), torch.randn(2, 3).double()
    draws = density.sample(torch.randn(100_000, 2, size + 1).double(), context)
    axis = torch.linspace(-12, 12, 4000 if size == 1 else 200).double()
    grid = torch.cartesian_prod(*[axis] * size).reshape(-1, 1, size).expand(-1, 2, -1)
    masses = density.log_prob(grid, context).exp()[..., None] * (axis[1] - axis[0]) ** size
    np.testing.assert_allclose(masses.sum(0), 1, atol=3e-3)
    for moment in torch.tanh, torch.cos, lambda free: torch.tanh(free * free.flip(-1)):
        np.testing.assert_allclose(moment(draws).mean(0), (masses * moment(grid)).sum(0), atol=0.01)


@pytest.mark.parametrize(("density", "size"), [("flow", 3), ("mixture", 3), ("histogram", 1)])
def test_all_work_stays_on_the_networks_device(density, size):
    """The meta device stands in for a GPU: it too refuses to mix with the CPU's tensors."""
    network = Network(size, (4,), Plan(density=density, edges=[0, 0.5, 1]).architecture(), None).to("meta")
    free, x, noise = (network.tensor(np.zeros(shape)) for shape in ((5, size), (5, 4), (7, 5, size + 1)))
    network.loss(free, x).backward()
    assert {weight.grad.device.type for weight in network.parameters()} == {"meta"}
    with torch.inference_mode():
        draws = network.density.sample(noise, network(x))
    assert (draws.device.type, draws.shape) == ("meta", (7, 5, size))


def test_the_student_density_and_its_draws_are_scipys():
    torch.manual_seed(0)
    student, context = Student(3, 2), torch.randn(1, 2)
    with torch.no_grad():
        student.linear.bias.normal_(0, 0.5)
        _, centres, unit, log_precision = (part[0, 0].numpy() for part in student._parts(context))
        draws = student.sample(torch.randn(20_000, 1, 4), context)
        found = student.log_prob(draws, context)[:, 0]
    factor = np.exp(log_precision)[:, None] * unit
    exact = stats.multivariate_t(centres, np.linalg.inv(factor.T @ factor), df=25)
    np.testing.assert_allclose(found, exact.logpdf(draws[:, 0]), atol=1e-3)
    squares = (((draws[:, 0].numpy() - centres) @ factor.T) ** 2).sum(axis=1)
    assert stats.kstest(squares / 3, stats.f(3, 25).cdf).pvalue > 0.01
