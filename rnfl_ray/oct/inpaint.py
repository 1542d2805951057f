"""Biharmonic inpainting, made fast for thin lines that run across a scan."""

import cv2
import numpy as np

# The Laplacian applied twice.
_STENCIL = np.array(
    [
        [0, 0, 1, 0, 0],
        [0, 2, -8, 2, 0],
        [1, -8, 20, -8, 1],
        [0, 2, -8, 2, 0],
        [0, 0, 1, 0, 0],
    ],
    dtype=float,
)
_REACH = 2
_STEPS = np.argwhere(_STENCIL) - _REACH
_WEIGHT = _STENCIL[_STENCIL != 0]

# Past this the band is mostly zeros, and a general sparse solver is quicker and smaller.
_WIDEST_BAND = 200


def inpaint_biharmonic(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Fill the masked pixels of a grey uint8 image with the smoothest surface that fits.

    Solves the equations of `skimage.restoration.inpaint_biharmonic`.
    """
    marks = np.ascontiguousarray(mask, bool).view(np.uint8)
    left, top, width, height = cv2.boundingRect(marks)
    if width == 0:
        return image
    rows = slice(max(top - _REACH, 0), top + height + _REACH)
    columns = slice(max(left - _REACH, 0), left + width + _REACH)
    part, part_marks = image[rows, columns], marks[rows, columns]
    darkest, brightest, *_ = cv2.minMaxLoc(image, marks ^ 1)

    # The unknowns are numbered row by row. If the marks run down the rows, neighbours get close
    # numbers and the equations are a narrow band, so lines that run across are transposed.
    filled = image.copy()
    most_in_a_column, most_in_a_row = (
        cv2.reduce(part_marks, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).max() for axis in (0, 1)
    )
    if most_in_a_row < most_in_a_column:
        filled[rows, columns] = _filled(part, part_marks, darkest, brightest)
    else:
        turned = _filled(cv2.transpose(part), cv2.transpose(part_marks), darkest, brightest)
        filled[rows, columns] = cv2.transpose(turned)
    return filled


def _filled(image: np.ndarray, marks: np.ndarray, darkest: float, brightest: float) -> np.ndarray:
    # A margin lets one list of offsets find every pixel's neighbours, mirrored at the edges.
    inner = np.s_[_REACH:-_REACH, _REACH:-_REACH]
    margin = (_REACH,) * 4
    unknown = np.flatnonzero(cv2.copyMakeBorder(marks, *margin, cv2.BORDER_CONSTANT).view(bool))
    known = cv2.copyMakeBorder(image * (marks ^ 1), *margin, cv2.BORDER_REFLECT)
    own = np.arange(len(unknown), dtype=np.int32)
    number = np.full(known.shape, -1, np.int32)
    number.put(unknown, own)
    number = cv2.copyMakeBorder(number[inner], *margin, cv2.BORDER_REFLECT)

    neighbours = (_STEPS @ (known.shape[1], 1))[:, None] + unknown
    right_side = -_WEIGHT @ known.take(neighbours)
    values = _solve(number.take(neighbours) - own, right_side)
    known.put(unknown, np.rint(values).clip(darkest, brightest).astype(np.uint8))
    return known[inner]


def _solve(diagonals: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Solve the equations, which are symmetric and positive definite.

    `diagonals` is (13, unknowns): by how much each neighbour's number exceeds the unknown's own.
    It is negative for known pixels and for the half of the matrix that symmetry gives.
    """
    # SciPy takes a tenth of a second to import, which a scan without drawn lines is spared.
    from scipy.linalg import solveh_banded

    count = len(right_side)
    entries = np.flatnonzero(diagonals >= 0)
    term = entries // count
    column, diagonal, weight = entries - term * count, diagonals.take(entries), _WEIGHT.take(term)
    bands = int(diagonal.max()) + 1
    if bands > _WIDEST_BAND:
        return _solve_sparse(column + diagonal, column, weight, right_side)
    banded = np.bincount(column * bands + diagonal, weight, count * bands).reshape(count, bands)
    return solveh_banded(banded.T, right_side, overwrite_ab=True, lower=True, check_finite=False)


def _solve_sparse(
    row: np.ndarray, column: np.ndarray, weight: np.ndarray, right_side: np.ndarray
) -> np.ndarray:
    """The entries are those of the matrix's lower half. Repeated entries add up."""
    from scipy.sparse import coo_array, tril
    from scipy.sparse.linalg import spsolve

    lower = coo_array((weight, (row, column)), (len(right_side),) * 2)
    return spsolve((lower + tril(lower, -1).T).tocsc(), right_side)
