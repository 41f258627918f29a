"""Which hits the model is shown, and which are reported."""

from uncloak.features.channels.hits import HitChannel
from uncloak.features.matching.matcher import Matcher
from uncloak.features.matching.reconcile import Reconciler
from uncloak.lexicon_builder.build.word_lists import gazetteer_entries
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Annotation, Entry, Hit, Span

LEXICON = [*gazetteer_entries("zh"), Entry("咕噜怪", "phrase", "zh", OWN, OWN)]
MATCHER, CHANNEL = Matcher(LEXICON), HitChannel(LEXICON)
RECONCILE = Reconciler(CHANNEL, MATCHER.phrases.is_word_edge)


def reported(text, *marked, kind="insult"):
    spans = tuple(Span.of(text, text.index(words), text.index(words) + len(words)) for words in marked)
    _, hits = RECONCILE(text, Annotation(0.5, spans, kind=kind), MATCHER.hits([text])[0])
    return [(hit.text, hit.term, hit.disguise) for hit in hits]


def test_an_everyday_word_is_no_hit_in_a_post_that_is_not_flagged():
    assert reported("垃圾要分类", "垃圾", kind=None) == []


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


def test_a_flag_shows_whole_words_and_the_group_of_its_slur():
    text = "那个黑鬼真讨厌 mmp"
    spans = (Span.of(text, 3, 4, 0.9), Span.of(text, 5, 6, 0.6), Span.of(text, 9, 10, 0.5))
    prediction, _ = RECONCILE(text, Annotation(0.9, spans, None, "insult", ("others",)), MATCHER.hits([text])[0])
    assert [span.text for span in prediction.spans] == ["黑鬼", "讨厌", "mmp"]
    assert (prediction.kind, prediction.groups) == ("group_attack", ("Racism", "others"))


def test_a_listed_threat_sets_the_kind_only_where_the_model_marks_it():
    text = "傻逼，我要杀了你"
    flags = [Annotation(0.9, (Span.of(text, *place, 0.9),), None, "insult", ()) for place in ((5, 8), (0, 2))]
    assert [RECONCILE(text, flag, MATCHER.hits([text])[0])[0].kind for flag in flags] == ["threat", "insult"]
