"""The `shape` by which NodeResourcesFit and VolumeBinding turn a utilisation into a score."""

from kubenear.model.profile import ArgumentReader

Curve = tuple[tuple[int, int], ...]
"""Points in rising order of utilisation, which is from 0 to 100. Scores are from 0 to 10."""


def read_curve(args: ArgumentReader, default: Curve = ()) -> Curve:
    """The list under `shape`. It is required unless there is a default."""
    points = [
        (each.integer("utilization", 0, high=100), each.integer("score", 0, high=10))
        for each in args.mappings("shape", "utilization score")
    ]
    if not points and default:
        return default
    if not points or [x for x, _ in points] != sorted({x for x, _ in points}):
        args.error("needs at least one point, in rising order of utilization", "shape")
    return tuple(points)


def score_on_curve(curve: Curve, percent: int) -> int:
    """From 0 to 100. Between two points it follows the straight line, and beyond the ends it is level."""
    for index, (x1, y1) in enumerate(curve):
        if percent <= x1:
            if index == 0:
                return 10 * y1
            x0, y0 = curve[index - 1]
            return 10 * y0 + int(10 * (y1 - y0) * (percent - x0) / (x1 - x0))
    return 10 * curve[-1][1]
