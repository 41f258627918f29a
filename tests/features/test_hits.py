"""Which hits the model is shown, and which are reported."""

from uncloak.features.channels.hits import HitChannel
from uncloak.features.matching.matcher import Matcher
from uncloak.lexicon_builder.build.word_lists import gazetteer_entries
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Annotation, Entry, Hit, Span

LEXICON = [*gazetteer_entries("zh"), Entry("咕噜怪", "phrase", "zh", OWN, OWN)]
MATCHER, CHANNEL = Matcher(LEXICON), HitChannel(LEXICON)


def reported(text, *marked):
    spans = tuple(Span.of(text, text.index(words), text.index(words) + len(words)) for words in marked)
    hits = CHANNEL.reported(MATCHER.hits([text])[0], Annotation(0.5, spans))
    return [(hit.text, hit.term, hit.disguise) for hit in hits]


def test_a_term_with_an_everyday_sense_is_reported_only_where_the_model_marks_it():
    assert reported("这些废物要分类") == []
    assert reported("你就是废物", "废物") == [("废物", "废物", None)]
    assert reported("你就是傻逼") == [("傻逼", "傻逼", None)]


def test_a_listed_spelling_names_the_term_that_it_disguises():
    assert reported("你就是沸物", "沸物") == [("沸物", "废物", "listed_spelling")]


def test_a_stretch_has_one_hit():
    assert reported("你个大傻逼") == [("大傻逼", "大傻逼", None)]


def test_a_disguise_needs_the_model_unless_the_term_is_the_teams_own():
    assert CHANNEL.is_ambiguous(Hit(0, 2, "啥比", "傻逼", (), "homophone"))
    assert not CHANNEL.is_ambiguous(Hit(0, 3, "姑噜怪", "咕噜怪", (), "homophone"))
