"""The methods of the two papers, and the figures that they print. Accuracies are in percent.

Reddy, Kumar and Kumar, "Texture Classification based on First Order Circular and Elliptical Ternary Direction
Pattern Matrix". Roy, Dubey and Chaudhuri, "Local ZigZag Max Histograms of Pooling Pattern for Texture
Classification".
"""

from dataclasses import dataclass, field

Cell = tuple[str, str]  # a descriptor's spec and a model


@dataclass(frozen=True)
class Paper:
    methods: dict[str, str]  # spec: the paper's name for it
    accuracies: dict[str, dict[Cell, float]]  # by the paper's name for a problem
    lengths: dict[str, int]
    spreads: dict[str, dict[Cell, float]] = field(default_factory=dict)

    @property
    def cells(self) -> list[Cell]:
        return list(next(iter(self.accuracies.values())))


_REDDY_METHODS = {
    "lbp": "LBP",
    "h_elbp": "H-ELBP",
    "v_elbp": "V-ELBP",
    "hv_elbp": "HV-ELBP",
    "lbp(mapping=u2)": "ULBP",
    "h_elbp(mapping=u2)": "H-ULBP",
    "v_elbp(mapping=u2)": "V-ULBP",
    "hv_elbp(mapping=u2)": "HUV-ULBP",
    "ce_lbp(mapping=u2)": "CE-ULBP",
    "ce_lbp": "CE-LBP",
    "ce_tdpm": "CE-TDPM",
}

# Tables 1 to 4: for each problem, the Liblinear column and then the MLP column, in the order of the methods.
_REDDY_COLUMNS = {
    "brodatz": (
        (90.02, 89.48, 88.28, 90.24, 86.20, 85.44, 86.32, 87.21, 92.48, 93.72, 94.02),
        (91.82, 90.01, 89.24, 90.84, 87.25, 84.23, 85.27, 87.28, 93.25, 94.68, 96.07),
    ),
    "uiuc": (
        (54.65, 52.25, 53.08, 54.08, 52.28, 49.97, 48.67, 53.67, 57.21, 60.72, 65.78),
        (56.27, 53.89, 54.25, 55.96, 53.18, 52.16, 50.12, 55.27, 60.02, 62.88, 71.52),
    ),
    "TC10": (
        (84.87, 83.45, 84.02, 85.05, 79.98, 80.24, 81.03, 81.76, 87.84, 90.24, 93.87),
        (85.52, 84.68, 85.67, 86.36, 81.21, 81.86, 82.34, 82.65, 88.91, 91.28, 95.09),
    ),
    "TC12 tl84": (
        (65.19, 64.18, 63.76, 64.28, 61.90, 59.82, 58.74, 60.91, 70.94, 73.89, 79.28),
        (66.32, 65.36, 64.85, 65.98, 62.38, 60.35, 59.68, 61.48, 71.63, 74.68, 81.25),
    ),
    "TC12 horizon": (
        (64.03, 63.23, 63.06, 64.48, 60.01, 58.84, 58.91, 60.25, 70.21, 72.91, 76.56),
        (65.63, 64.58, 64.85, 65.39, 61.35, 59.68, 59.48, 61.35, 72.15, 73.68, 77.67),
    ),
    "vistex": (
        (56.36, 59.65, 60.52, 63.12, 56.69, 50.36, 53.63, 56.62, 61.23, 69.68, 71.36),
        (63.68, 66.36, 59.63, 65.36, 60.53, 53.32, 56.63, 62.32, 68.62, 70.32, 75.69),
    ),
}

REDDY = Paper(
    methods=_REDDY_METHODS | {"lbp+h_elbp+v_elbp": "LBP ∪ H-ELBP ∪ V-ELBP"},
    accuracies={
        problem: {
            (spec, model): figure
            for model, column in zip(("liblinear", "mlp"), columns, strict=True)
            for spec, figure in zip(_REDDY_METHODS, column, strict=True)
        }
        for problem, columns in _REDDY_COLUMNS.items()
    },
    lengths={  # Table 5
        "lbp": 256,
        "h_elbp": 256,
        "v_elbp": 256,
        "hv_elbp": 512,
        "lbp+h_elbp+v_elbp": 768,
        "ce_lbp": 256,
        "ce_lbp(mapping=u2)": 58,
        "ce_tdpm": 80,
    },
)

_NEIGHBOURS_PAIRED = "lzmhpp(pairs=[[1, 2], [3, 4]])"
_ENDS_PAIRED = "lzmhpp(pairs=[[1, 4], [2, 3]])"

# Tables 1 and 2: KTH-TIPS, then CUReT.
_ROY_ACCURACIES = {
    ("lbp", "svm"): (97.75, 98.10),
    ("ltp", "svm"): (97.87, 98.02),
    ("ldp", "svm"): (97.92, 98.08),
    ("ltrp", "svm"): (97.90, 98.00),
    ("ldzp", "svm"): (98.00, 98.17),
    ("lzmhpp", "svm"): (98.75, 98.38),
    ("lzmhpp", "mlp"): (98.30, 98.20),
    (_NEIGHBOURS_PAIRED, "svm"): (97.50, 97.41),
    (_ENDS_PAIRED, "svm"): (97.30, 97.50),
}
_ROY_SPREADS = {
    ("lzmhpp", "svm"): (0.621, 0.524),
    (_NEIGHBOURS_PAIRED, "svm"): (0.824, 0.612),
    (_ENDS_PAIRED, "svm"): (0.560, 0.470),
}


def _by_problem(table: dict[Cell, tuple[float, float]]) -> dict[str, dict[Cell, float]]:
    return {
        problem: {cell: figures[column] for cell, figures in table.items()}
        for column, problem in enumerate(("kth-tips", "curet"))
    }


ROY = Paper(
    methods={
        "lbp": "LBP",
        "ltp": "LTP",
        "ldp": "LDP",
        "ltrp": "LTrP",
        "ldzp": "LDZP",
        "lzmhpp": "LZMHPP",
        _NEIGHBOURS_PAIRED: "LZMHPP (S1,S2)(S3,S4)",
        _ENDS_PAIRED: "LZMHPP (S1,S4)(S2,S3)",
    },
    accuracies=_by_problem(_ROY_ACCURACIES),
    spreads=_by_problem(_ROY_SPREADS),
    lengths={"lbp": 256, "ltp": 512, "ldp": 1024, "ltrp": 767, "ldzp": 354, "lzmhpp": 512},
)
