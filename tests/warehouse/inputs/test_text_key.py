import time
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.inputs.examples import text_key

MARKS = "\u0301\u0323\u0316\u0344\u0345\u0903\u0f73\uff9e\u200d!"


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text("aẬ Ｂ中ｶ한", max_size=3) | st.text(MARKS, min_size=25, max_size=80), max_size=6).map("".join))
def test_a_key_is_that_of_the_plainly_normalised_text(text):
    assert text_key(text) == text_fingerprint("".join(unicodedata.normalize("NFKC", text).casefold().split()))


@pytest.mark.parametrize("marks", ["\u0301\u0323\u0316", "\u0301\uff9e\u0f73"])
def test_a_flood_of_combining_marks_is_keyed_quickly(marks):
    started = time.process_time()
    text_key("a" + marks * 33_333)
    assert time.process_time() - started < 1
