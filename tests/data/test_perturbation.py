import pytest

from picca.data.perturbation import PerturbationSettings, Perturber
from picca.data.phrasings import CAPTION_TEMPLATES, CLASS_TEMPLATES, SYNONYMS
from picca.data.prompts import Prompt
from picca.errors import PiccaError

CLASSES = [Prompt(f"big road {number}", "one photo of a {}!") for number in range(400)]
CAPTION = Prompt("A man holding a small red dog")


def reword(prompts, key=0, **settings):
    return Perturber(PerturbationSettings(**settings))(prompts, key)


@pytest.mark.parametrize("strength", [0, 0.3, 1])
@pytest.mark.parametrize("off", ["synonym_swap", "template_jitter"])
def test_strength_is_the_share_of_changes(strength, off):
    texts = reword(CLASSES, strength=strength, **{off: False})
    changed = sum(text != prompt.text for text, prompt in zip(texts, CLASSES, strict=True)) / len(CLASSES)
    assert changed == pytest.approx(strength, abs=0.06 if 0 < strength < 1 else 0)


@pytest.mark.parametrize("pool", CLASS_TEMPLATES)
def test_class_names_survive_and_templates_come_from_the_pool(pool):
    assert all(
        p.subject in text for p, text in zip(CLASSES, reword(CLASSES, strength=1, pool=pool), strict=True)
    )
    texts = reword(CLASSES, strength=1, pool=pool, synonym_swap=False)
    assert {text.replace(p.subject, "{}") for p, text in zip(CLASSES, texts, strict=True)} == set(
        CLASS_TEMPLATES[pool]
    )


def test_captions_get_synonyms_but_keep_their_colours():
    (text,) = reword([CAPTION], strength=1, template_jitter=False)
    assert text.endswith("a little red canine") and "holding" not in text


def test_a_rewording_depends_on_its_key_and_not_on_its_batch():
    assert reword(CLASSES)[7] == reword(CLASSES[7:8])[0]
    assert reword(CLASSES) != reword(CLASSES, key=1)


def test_the_pools_are_disjoint_and_no_word_has_two_meanings():
    for pools in (CLASS_TEMPLATES, CAPTION_TEMPLATES):
        assert not set(pools["in_distribution"]) & set(pools["out_of_distribution"])
    words = [word for group in SYNONYMS for word in group]
    assert len(words) == len(set(words))


def test_paraphrases_from_a_spreadsheet(tmp_path):
    file = tmp_path / "back-translations.csv"
    lines = ["Text;Paraphrase", "a man holding a small red dog;Someone, with a {puppy}", ";", "NA;sodium"]
    file.write_text("\r\n".join(lines), encoding="utf-8-sig")
    texts = reword([CAPTION, Prompt("NA", "a {}.")], strength=1, paraphrases=file, template_jitter=False)
    assert texts == ["Someone, with a {puppy}", "a sodium."]


@pytest.mark.parametrize(("content", "message"), [("a,b\n", "header"), ("text,paraphrase\ncat,\n", "Line 2")])
def test_a_bad_paraphrase_file_is_refused(tmp_path, content, message):
    (tmp_path / "p.csv").write_text(content)
    with pytest.raises(PiccaError, match=message):
        reword([], paraphrases=tmp_path / "p.csv")
