"""The colours of classes and of bands, which are the same in reports, dashboards and maps."""

import colorsys

# Tableau's ten colours, then a lighter or darker kin of each.
_PALETTE = (
    "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f", "#ff9da7",
    "#79706e", "#a0cbe8", "#ffbe7d", "#8cd17d", "#8f2d2f", "#d4a6c8", "#2b6f6a", "#b6992d", "#d7b5a6",
    "#d37295", "#bab0ac",
)  # fmt: skip
_GOLDEN_TURN = 0.381966


def colour(number: int) -> str:
    """As "#rrggbb". Beyond the palette, each hue lies in the widest gap that the others leave."""
    if number < len(_PALETTE):
        return _PALETTE[number % len(_PALETTE)]
    shares = colorsys.hls_to_rgb(number * _GOLDEN_TURN % 1, 0.4 + number % 7 / 20, 0.45 + number % 5 / 10)
    return "#" + bytes(round(255 * share) for share in shares).hex()


def shown_bands(planes: int) -> list[int]:
    """As red, green and blue. Satellites list their bands from blue upwards."""
    return [0] if planes < 3 else [0, 1, 2] if planes == 3 else [2, 1, 0]
