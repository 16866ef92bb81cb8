from .catalogue import EXPERIMENTS as EXPERIMENTS
from .running import reproduce as reproduce
from .tables import length_rows as length_rows
from .tables import rows as rows
