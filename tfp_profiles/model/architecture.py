"""The sizes of a model. Free of TensorFlow, so that flags and manifests can use it."""

import dataclasses

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY, Link

_DENSITY_POINTS_PER_KNOT = 3


@dataclasses.dataclass(frozen=True)
class Architecture:
    """Bundled and trained models differ only in these values and their weights.

    Attributes:
        is_symmetric: the profile is a function of |position|, as on a flux coordinate.
        quantities: fitted jointly. They share one link function.
        span: the minimum range of the spline; None to use each frame's own range.
        knot_count: spline coefficients of each quantity.
        has_adaptive_knots: the knots move to the steep parts of each frame.
        basis_count: learned basis functions.
        component_count: of the prior's Gaussian mixture.
        component_rank: correlated directions within one component.
        hidden_width: units in the encoder's hidden layers.
        residual_only_iteration_count: encoder iterations that solve for the residual alone.
        joint_iteration_count: encoder iterations that also use the learned prior.
        has_skewed_noise: two-piece Student-t noise with a learned skewness.
    """

    is_symmetric: bool = True
    quantities: tuple[str, ...] = ELECTRON_QUANTITIES
    span: tuple[float, float] | None = None
    knot_count: int = 44
    has_adaptive_knots: bool = True
    basis_count: int = 16
    component_count: int = 4
    component_rank: int = 8
    hidden_width: int = 32
    residual_only_iteration_count: int = 1
    joint_iteration_count: int = 2
    has_skewed_noise: bool = False

    def __post_init__(self) -> None:
        # JSON has no tuples.
        object.__setattr__(self, "quantities", tuple(self.quantities))
        object.__setattr__(self, "span", self.span and tuple(self.span))

    @property
    def link(self) -> Link:
        return QUANTITY_REGISTRY[self.quantities[0]].link

    @property
    def span_width(self) -> int:
        """Columns of the `span` that `posterior` returns: the range, then the excess knot density."""
        return 2 + self.has_adaptive_knots * _DENSITY_POINTS_PER_KNOT * self.knot_count
