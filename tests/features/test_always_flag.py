"""The rule for terms that always flag."""

from uncloak.features.matching.always_flag import AlwaysFlag
from uncloak.warehouse.records import Annotation, Entry, Hit, Span

RULE = AlwaysFlag(
    [
        Entry("废物", "always_flag", "zh", "own", "own"),
        Entry("沸物", "phrase", "zh", "gazetteer", "own", spelling_of="废物"),
        Entry("蛙呆", "phrase", "zh", "own", "own"),
    ]
)


def test_only_a_chosen_term_or_its_listed_spelling_flags():
    harmless = Annotation(0.01, spans=())
    assert RULE(harmless, [Hit(0, 2, "蛙呆", "蛙呆")]) == harmless
    assert RULE(harmless, [Hit(3, 5, "沸物", "沸物")]) == Annotation(1, (Span(3, 5, "沸物", 1),), None, "insult", ())
    slur = Hit(0, 2, "废物", "废物", ("Region",))
    assert RULE(Annotation(0.01), [slur]) == Annotation(1, None, None, "group_attack", ("Region",))


def test_what_the_model_found_stays():
    threat = Annotation(0.9, (Span(3, 8, "打死你废物", 0.8),), kind="threat", groups=())
    found = RULE(threat, [Hit(0, 2, "废物", "废物"), Hit(6, 8, "废物", "废物")])
    assert (found.kind, found.spans) == ("threat", (Span(0, 2, "废物", 1), *threat.spans))
