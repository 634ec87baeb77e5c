"""The peers' settings. Those that depend on the block size are functions of it."""

from ..contest import HYPRE, ICC, boomer
from .problem import Peer

# Only right preconditioning lets GMRES stop on the true residual.
GMRES = "-ksp_type gmres -ksp_pc_side right -ksp_gmres_restart 100"
DIRECT = "-ksp_type preonly -pc_factor_mat_solver_type"
SCHUR = f"{GMRES} -pc_type fieldsplit -pc_fieldsplit_type schur -pc_fieldsplit_schur_fact_type upper"
SELFP = f"{SCHUR} -pc_fieldsplit_schur_precondition selfp"
ONCE = "-fieldsplit_0_ksp_type preonly -fieldsplit_1_ksp_type preonly"

PARDISO = Peer("PARDISO", "pardiso")
PARDISO_MATCHING = Peer("PARDISO with matching", "pardiso", "matching")
CHOLMOD = Peer("CHOLMOD", "threads", f"{DIRECT} cholmod -pc_type cholesky")
KLU = Peer("KLU", "threads", f"{DIRECT} klu -pc_type lu")
CG_ICC = Peer("cg + ICC(0)", "ranks", ICC)
CG_GAMG = Peer("cg + GAMG", "ranks", "-ksp_type cg -pc_type gamg", "modes")
BCGS_BOOMER = Peer("bcgs + BoomerAMG", "ranks", f"-ksp_type bcgs {HYPRE}")
BCGS_JACOBI = Peer("bcgs + Jacobi", "ranks", "-ksp_type bcgs -pc_type jacobi")
GMRES_SOR = Peer("gmres + SOR", "ranks", f"{GMRES} -pc_type sor")


def blocks(size: int, storage: str = "aij") -> str:
    return f"-mat_type {storage} -matload_block_size {size}" if size > 1 else ""


def ilu(size: int = 1, level: int = 0) -> Peer:
    options = f"-ksp_type bcgs -pc_type bjacobi -sub_pc_factor_levels {level} {blocks(size, 'baij')}"
    return Peer(f"bcgs + {'block ' * (size > 1)}ILU({level})", "ranks", options)


def block_icc(size: int) -> Peer:
    return Peer("cg + block ICC(0)", "ranks", f"{ICC} {blocks(size, 'sbaij')} -mat_ignore_lower_triangular 1")


# The diagonal of B diag(A)^-1 B' follows the inverse of the viscosity, as the Schur complement does.
STOKES = Peer(
    "gmres + Schur, BoomerAMG",
    "ranks",
    f"{SELFP} {ONCE} {boomer('fieldsplit_0_', agg_nl=0, strong_threshold=0.5)} -fieldsplit_1_pc_type jacobi",
    "labels",
)
DARCY = Peer(
    "gmres + Schur, BoomerAMG",
    "ranks",
    f"{SELFP} {ONCE} -fieldsplit_0_pc_type bjacobi {boomer('fieldsplit_1_', agg_nl=0)}",
    "labels",
)
BIOT = Peer(
    "gmres + Schur, BoomerAMG",
    "ranks",
    f"{SELFP} {ONCE} {blocks(4)} -pc_fieldsplit_0_fields 0,1,2 -pc_fieldsplit_1_fields 3 "
    f"{boomer('fieldsplit_0_', agg_nl=0, strong_threshold=0.5)} {boomer('fieldsplit_1_')}",
)
# The first block is singular, so its coarsest level is kept large, and smoothed instead of factored.
BORDERED = Peer(
    "gmres + split, BoomerAMG",
    "ranks",
    f"{GMRES} -pc_type fieldsplit -pc_fieldsplit_type additive {ONCE} -fieldsplit_1_pc_type none "
    + boomer("fieldsplit_0_", max_coarse_size=200, min_coarse_size=20, relax_type_coarse="symmetric-SOR/Jacobi"),
    "labels",
)
# Multigrid on the pressure, then ILU(0) on everything.
CPR = Peer(
    "gmres + CPR",
    "ranks",
    f"{GMRES} {blocks(3)} -pc_type composite -pc_composite_type multiplicative -pc_composite_pcs fieldsplit,bjacobi "
    "-sub_0_pc_fieldsplit_type additive -sub_0_pc_fieldsplit_0_fields 0 -sub_0_pc_fieldsplit_1_fields 1,2 "
    f"{boomer('sub_0_fieldsplit_0_', agg_nl=0)} -sub_0_fieldsplit_1_pc_type jacobi",
)
