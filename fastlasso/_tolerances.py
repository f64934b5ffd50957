"""Every numerical tolerance, with its reason. Kernels compile these values in, and the cache digest includes them."""

import sys

# Floating-point arithmetic

EPSILON = sys.float_info.epsilon
RELATIVE_ROUNDING_ERROR = 1e-14
"""Solvers take a gradient as known to this, times std_j * (std of y + sum std |w|). It errs towards stopping."""

# Data and inputs

MAX_DENSE_MEAN_VARIANCE_RATIO = 1e6
"""Above this mean^2 / variance, products with an uncentred column lose over three digits, so dense X is shifted."""
MAX_SPARSE_MEAN_VARIANCE_RATIO = 100.0
"""Above this mean^2 / variance a sparse column is 99% full, so shifting it costs little memory."""
MAX_SQUARED_SHIFT_FRACTION = 1 - 1 / 1e3
"""Above this (mean - shift)^2 / E(x - shift)^2, a variance loses three digits, so it is summed again about the mean."""
MIN_NORMAL_VARIANCE = 1e-290
"""A smaller variance is zero, or has lost digits to underflow."""
MAX_TOTAL_VARIANCE = 1e305
"""Variances with a larger sum have overflowed, or their later sums would."""
MAX_UNCENTRED_ROW_GRAM_RATIO = 10.0
"""Up to this |mean|^2 / total variance, centring XX' after forming it loses at most one digit."""
SKETCH_EIGENVALUE_ERROR = 1e-12
"""Bounds the rounding error of a sketch's Gram and its eigenvalues, relative to the largest eigenvalue."""

# Factorisations and rank

MAX_CANCELLATION_RATIO = 1e4
"""|std w|_2 over the standard deviation of y, above which a Gram leaves under half of a model's digits."""
NORMAL_PIVOT_TOLERANCE = 1e-12
"""In the normal equations, a column with under this fraction of its variance unexplained is dependent."""
NULL_VECTOR_TOLERANCE = 1e-10
"""A smaller entry of a null vector from a Gram is rounding error, which a column of tiny scale would magnify."""
CORRECTION_PIVOT_TOLERANCE = 1e-13
"""The same as NORMAL_PIVOT_TOLERANCE for a certificate, which then confirms each dependence on the rows."""
MAX_CORRECTION_CONDITION = 1e6
"""Of columns that a certificate factors from their Gram, whose error is then 1e-3 of its smallest eigenvalue."""
MAX_DEPENDENT_CONDITION = 1e4
"""Of the independent ones, if some are dependent. Unlike polynomials, exact dependences leave a spectral gap."""

# Certificates and refinement

GRADIENT_ERROR = 1e-15
"""The error that a gap counts in a gradient, on the scale of RELATIVE_ROUNDING_ERROR: about nine roundings."""
SOLVER_GAP_FRACTION = 0.9
"""A solver aims at this fraction of `tol`, which leaves the rest for the certificate's rounding error."""
KKT_VIOLATION_TOLERANCE = 1e-9
"""The fraction of its threshold by which a column may exceed it, so that copies of active columns need not enter."""
RETRY_TIGHTENING_FACTOR = 0.03
"""Each retry of a model that missed `tol` multiplies the solver's tolerances by this."""
UNPENALISED_GAP_TOLERANCE = 1e-12
"""For the null model and relaxed refits, whose coefficients matter as well as their loss."""
UNPENALISED_REFINEMENT_TOLERANCE = 1e-10
"""The gap above which those are solved again on a QR factor."""
PERFECT_RESIDUAL_RATIO = 1e3
"""A residual within this many rounding errors of 0 is a perfect fit."""
PERFECT_DEVIANCE_TOLERANCE = 1e-12
"""So is a deviance below this, relative to the mean of y."""
RADIAL_DAMPING = 1e-12
"""The fraction of a group's curvature that the QR refinement keeps along its direction, for dependent groups."""
FLAT_SLOPE_TOLERANCE = 1e-10
"""Along a dependence in the QR refinement, a penalty's slope below this fraction of its terms is 0."""
REFINEMENT_STEP_FRACTION = 1e-3
"""The refinement of a GLM stops at a step this fraction of the root of the gap tolerance."""
REFINEMENT_RISE_TOLERANCE = 1e-12
"""Its line search attributes this relative rise in the objective to rounding error."""
DUAL_SCALE_ROUNDING = 1e-15
"""The relative error in a dual point's scale. Rounding it down keeps the point feasible."""
GROUP_PROX_TOLERANCE = 1e-9
"""The residual of a group's secular equation at which Newton's last step leaves only rounding error."""

# Quadratic solvers

PIVOT_TOLERANCE = 1e-12
"""A column depends on those in an updated Cholesky factor if they leave less than this fraction of its variance."""
OBJECTIVE_STALL_TOLERANCE = 1e-15
"""A smaller relative decrease in the objective is rounding error, and does not count as progress."""
NEWTON_DIRECTION_REDUCTION = 1e-6
"""Of r'M^-1 r in the active-set method's conjugate gradients. The next Newton step corrects what remains."""
PIVOT_SLOPE_TOLERANCE = 1e-10
"""Along a linear dependency, a slope below this fraction of its terms has an unreliable sign."""
PIVOT_COMPONENT_TOLERANCE = 1e-18
"""A column that contributes less than this fraction of a dependent column's squared norm is not in the dependency."""
MIN_GRAM_DIAGONAL_FRACTION = 1e-20
"""Of a column's variance. It keeps step lengths finite where a GLM's weights underflow."""
PROXIMAL_STALL_TOLERANCE = 2e-16
"""A proximal gradient step below this fraction of the coefficients' norm changes at most their last bit."""
RIDGE_DESCENT_GAP_FRACTION = 1e-3
"""With a ridge term the gap is quadratic in the coefficients' error, so sparse descent must reach this fraction."""
RIDGE_GROUP_GAP_FRACTION = 1e-4
"""The same for the group solver, whose further digits cost less."""
LEAST_SQUARES_GAP_FRACTION = 1e-12
"""Paths start from a least-squares fit of the unpenalised columns, so sparse descent solves that to full accuracy."""
DUAL_GAP_FRACTION = 1e-8
"""Of the gap tolerance. The dual Newton method converges in finitely many steps, so it can be nearly exact."""
DUAL_OBJECTIVE_ROUNDING = 1e-13
"""The relative increase in the dual objective that its line search attributes to rounding error."""
MIN_DUAL_STEP = 1e-10
"""The dual line search stops backtracking here, as a shorter step changes the objective only by rounding error."""
MIN_GROUP_DAMPING = 1e-12
"""The fraction of its diagonal added to the group Hessian, so that dependent columns give a finite step."""
BREAKPOINT_TOLERANCE = 1e-12
"""A step within this fraction of a breakpoint reaches it, so that tied coefficients become 0 together."""
PRECONDITIONER_DIAGONAL_SHIFTS = (0.0, 1e-10, 1e-7, 1e-4, 1e-1, 1e2, 1e5)
"""Relative shifts, tried in order until a Hessian factors. They affect only the iteration count."""
COLLINEAR_SQUARED_CORRELATION = 0.99
"""Two columns above this are not activated in one round, as the first usually removes the second's violation."""

# Proximal Newton

MIN_RELATIVE_VARIANCE = 1e-12
"""The least Hessian weight of a row, relative to the mean of y: it keeps the Hessian of a saturated fit invertible."""
MIN_RELATIVE_CURVATURE = 1e-12
"""A centred diagonal entry of a Hessian below this fraction of the uncentred one is rounding error."""
OBJECTIVE_RISE_TOLERANCE = 1e-11
"""The line search accepts this relative rise in the objective, which may be the rounding of its sum over the rows."""
NEWTON_RIDGE_GAP_FRACTION = 1e-4
"""With a ridge term the gap is the square of the error in the coefficients, so it must be this much smaller."""
NEWTON_DECREMENT_TOLERANCE = 1e-18
"""At alpha = 0 the Newton decrement must fall to this, relative to the scale of y: the square of 9 digits."""
GAP_PER_NEWTON_DECREMENT = 1e6
"""At alpha = 0 this multiple of the decrement replaces the gap, as the decrement is only a local estimate."""
SEPARATION_CURVATURE = 1e-9
"""A curvature along a Newton step below this, relative to the scale of y, puts the optimum at infinity."""
MIN_SEPARATING_STEP = 1e-12
"""A step whose predictor has less variance than this is too short to measure its curvature."""
SECANT_INDEPENDENCE_TOLERANCE = 1e-6
"""Anderson mixing ignores a secant of which the others leave less than this fraction of its squared norm."""
SUBPROBLEM_GAP_FRACTION = 1e-2
"""The gap of a Newton subproblem, relative to the model's: the subproblem is only an approximation."""
MIN_SUBPROBLEM_GAP_FRACTION = 1e-6
"""The limit to which slow convergence tightens SUBPROBLEM_GAP_FRACTION."""
SWEEP_REDUCTION = 3e-3
"""A matrix-free Newton step ends once a sweep's squared length is this fraction of the first sweep's."""
MIN_SWEEP_REDUCTION = 1e-8
"""The limit to which slow convergence tightens SWEEP_REDUCTION."""

# Least-angle and forward paths

KNOT_TIE_TOLERANCE = 1e-12
"""Events closer than this fraction of alpha, or of a coefficient, are tied up to rounding and make one knot."""
MIN_KNOT_STEP_RATIO = 1e-15
"""The smallest relative decrease of alpha along a segment, so that knots have distinct alphas."""
KNOT_GAP_TOLERANCE = 1e-6
"""A knot is exact, so a relative gap above this is due to rounding error."""
LAST_KNOT_PIVOT_TOLERANCE = 1e-15
"""In the refinement of the least-squares knot, a smaller pivot of the unit-diagonal Gram is rounding error."""
LAST_KNOT_STEP_TOLERANCE = 1e-8
"""That refinement stops after a relative correction this small, as the next one would be about its square."""
SCORE_TIE_TOLERANCE = 1e-11
"""Forward-selection scores within this relative distance are equal up to rounding, and the lower column wins."""
MIN_UNEXPLAINED_FRACTION = 1e-10
"""Downdating a Gram leaves a column's unexplained variance inaccurate below this fraction of its variance."""
PARTIAL_GRAM_RANK_TOLERANCE = 1e-13
"""Eigenvalues of the unpenalised columns' Gram below this fraction of the largest are rounding error."""
MIN_PARTIAL_VARIANCE_FRACTION = 1e-6
"""A Gram leaves under 10 digits of a variance that cancels to this fraction."""
CANCELLED_INCREMENT_FRACTION = 1e-3
"""A stagewise coefficient below this fraction of its increment is the rounding error of steps that cancel."""
BASIS_PURSUIT_RESIDUAL_TOLERANCE = 1e-7
"""The largest |y - Xw| / |y| that counts as Xw = y: a squared residual has half the digits of a float."""

# Ridge and least squares

MAX_RIDGE_GRAM_CONDITION = 1e8
"""A system of cross-products with a larger condition number loses half its digits, so X itself is factored."""
MAX_NORMAL_EQUATIONS_CONDITION = 1e13
"""Up to this condition number, iterative refinement repairs the normal equations."""
MAX_CRITERION_SEARCH_CONDITION = 1e11
"""The search for alpha needs only the first few digits of the scores that it rejects."""
MAX_BIDIAGONAL_SVD_CONDITION = 1e6
"""Up to this condition number, the standard SVD gives even the smallest singular value to 10 digits."""
RIDGE_REFINEMENT_CONDITION = 1e6
"""From this condition number, one step of refinement on the rows gains enough digits to justify its pass."""
OLS_REFINEMENT_AMPLIFICATION = 1e5
"""From this amplification of rounding error, so does refinement in twice the working precision."""
MAX_DIRECT_GAP = 1e-6
"""A ridge or least-squares model whose rounding error allows a larger gap is not converged, whatever its solver."""
DEPENDENT_GRADIENT_FACTOR = 10.0
"""The gradient of a dependent column is rounding error up to this multiple of the rank tolerance."""
UNPENALISED_RANK_TOLERANCE = 1e-11
"""A smaller singular value of the unpenalised columns, at unit scale, is rounding error."""
MIN_GRAM_LOSS_FRACTION = 1e-6
"""A Gram leaves under 10 digits of a loss that cancels to this fraction of the variance of y."""
ZERO_SHIFT_RATIO = 1e-20
"""A shift of this ratio to the least eigenvalue equals the limit at 0, to working precision."""
MAX_LEVERAGE_MEAN_VARIANCE_RATIO = 1e4
"""From this mean^2 / variance, the rounding of a column's mean affects a leverage near 1."""
MAX_LEVERAGE_RELATIVE_ERROR = 1e-7
"""With a larger relative error, 1 - leverage is recomputed by a more accurate method."""
MAX_UNREFITTED_RELATIVE_ERROR = 1e-5
"""If the error in U leaves a larger one in 1 - leverage, the model is refitted without that row."""
NEGLIGIBLE_LEFT_VECTOR_ERROR = 1e-11
"""A smaller error in U leaves every leverage accurate enough."""
UNIT_LEVERAGE_TOLERANCE = 1e-12
"""A row whose leverage on the unpenalised columns is this close to 1 is fitted exactly at every alpha."""
MIN_ESTIMATED_RESIDUAL_DF = 1e-8
"""It replaces a randomised n - df of 0, so that GCV is large and finite."""
KRYLOV_RANK_TOLERANCE = 1e-17
"""The Krylov solvers count an eigenvalue of A'A below this, at unit column scale, as 0."""
LANCZOS_EIGENVALUE_TOLERANCE = 1e-15
"""An eigenvalue of the Lanczos matrix below this fraction of the trace is rounding error."""
KRYLOV_PROBE_GAP = 1e-7
"""The gap of a probe vector's solve: far below the sampling error of the trace."""
KRYLOV_ATTAINABLE_REDUCTION = 1e-22
"""Of the first squared gradient. Further iterations may only accumulate rounding error."""
KRYLOV_FULL_PRECISION_REDUCTION = 1e-26
"""Of the first squared gradient: the accuracy of a direct solver, sought only while iterations cost little."""
RADIUS_TOLERANCE = 1e-6
"""A ridge model whose norm has a larger relative error from `radius` is not converged."""
DIRECT_RADIUS_TOLERANCE = 1e-8
"""A larger relative error in that norm shows that a decomposition has lost half its digits."""
MIN_SPECTRAL_RADIUS_SHIFT_RATIO = 1e-17
"""Below this ratio of the shift to the least eigenvalue, the norm equals that of least squares."""
MIN_KRYLOV_RADIUS_SHIFT_RATIO = 1e-12
"""The same limit for a Krylov solver, which is less accurate and only estimates that eigenvalue."""

# Grids, selection and results

ALPHA_MATCH_TOLERANCE = 1e-12
"""Relative. `Path.at` accepts an alpha that differs from a stored one by the rounding error of recomputing it."""
DF_COEFFICIENT_TOLERANCE = NORMAL_PIVOT_TOLERANCE**0.5
"""The pivot tolerance, for a coefficient between columns of unit norm. A smaller one adds no degree of freedom."""
FINGERPRINT_TOLERANCE = 1e-9
"""Standardised columns whose products with two random unit vectors differ by less are duplicates."""
MIN_RELATIVE_NOISE_VARIANCE = 1e-14
"""Relative to the null deviance. After an exact fit, a smaller estimate is rounding error, as are the deviances."""
MIN_ESTIMATOR_TOL = 1e-12
"""scikit-learn allows tol=0, but rounding error leaves a positive gap."""
MIN_RELATIVE_CONTOUR_LEVEL = 1e-9
"""Relative to the largest loss drawn. A constrained fit with less excess loss is the least-squares fit."""
MIN_POSITIVE_VALUE = 1e-300
"""Replaces 0 in a logarithm or a divisor whose result is then unused or 0."""
MIN_RELATIVE_LOSS = 1e-13
"""Below this fraction of the null loss, a residual is rounding error and cannot justify a deeper grid."""
MAX_INFORMATIVE_GAP = 1e-2
"""Above this relative gap, a gradient reflects the solver's error and cannot justify a deeper grid."""
GRID_COUNT_ROUNDING = 1e-9
"""Added before a count of alphas is truncated, so that an exact multiple of the spacing is not rounded down."""
COVARIANCE_ROUNDING_ERROR = 1e-15
"""The error in a covariance, relative to the product of the two standard deviations."""
MOMENT_METRIC_TOLERANCE = 1e-7
"""The relative rounding error above which a test error from moments is computed again from the rows."""
MOMENT_METRIC_VARIANCE_TOLERANCE = 1e-11
"""An error that is also allowed there, relative to var(y), so that an exact fit needs no pass over the rows."""
FOLD_LOAD_TIE_BREAK = 1e-12
"""Added to a group's class fractions, so that of equally good folds it joins the emptiest."""
