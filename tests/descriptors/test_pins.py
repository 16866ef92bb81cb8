import json

import pytest

from tests.descriptors.pins import PINS, SPECS, pin


@pytest.mark.parametrize("spec", SPECS)
def test_values_change_only_with_the_revision(spec):
    (key, digest), pins = pin(spec), json.loads(PINS.read_text())
    assert key in pins, "Pin the new revision: python -m tests.descriptors.pins"
    assert digest == pins[key], (
        "The values changed, so stores hold stale ones: raise the descriptor's revision."
    )
