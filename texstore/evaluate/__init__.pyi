from .models import MODELS as MODELS
from .pipeline import fit_pipeline as fit_pipeline
from .prediction import predict as predict
from .results import ranking as ranking
from .scoring import check_options as check_options
from .scoring import evaluate as evaluate
from .splits import SPLITS as SPLITS
from .tables import prediction_table as prediction_table
