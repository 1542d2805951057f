"""Write the boundary files that a manifest's `true_boundaries` column names."""

from rnfl_ray.core.scan import Boundaries


def format_boundaries(lines: Boundaries) -> bytes:
    pairs = zip(lines.ilm_row, lines.rnfl_row, strict=True)
    return ("ilm_row,rnfl_row\n" + "".join(f"{a:.2f},{b:.2f}\n" for a, b in pairs)).encode()
